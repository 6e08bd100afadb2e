"""The coding game: a source draws from one distribution, and a coder pays by a code made for another."""

import math
from typing import Any, NamedTuple

import numpy as np

from occamjax.codes.construction import huffman
from occamjax.codes.information import entropy, expected_length
from occamjax.codes.inputs import by_symbol, non_negative, whole_number
from occamjax.codes.prefix import PrefixCode


class GameResult(NamedTuple):
    """Bits per symbol."""

    measured: float  # The length of the encoded message over the number of draws.
    expected: float
    standard_error: float  # The standard deviation of `measured` about `expected`.
    entropy: float  # The least that any code could expect to pay.


def coding_game(p: Any, q: Any, *, draws: int = 10_000, seed: int = 0) -> GameResult:
    """Draw symbols from `p`, and encode them with `q`: a `PrefixCode`, or weights for a Huffman code."""
    draws = whole_number(draws, "draws", least=1)
    rng = np.random.default_rng(whole_number(seed, "seed", least=0))
    source = by_symbol(p, "p")
    code = q if isinstance(q, PrefixCode) else huffman(q)
    expected = float(expected_length(source, code))
    symbols = [symbol for symbol, weight in source.items() if weight > 0]
    if unpaid := [symbol for symbol in symbols if symbol not in code.words]:
        raise ValueError(f"q has no word for {unpaid[0]!r}, which p can draw: give it a positive weight")
    weights = non_negative([source[symbol] for symbol in symbols], "p")
    drawn = rng.choice(len(symbols), size=draws, p=weights / weights.sum())  # NumPy is stricter about sums.
    message = code.encode(symbols[index] for index in drawn.tolist())
    variance = weights @ (np.array([code.length(symbol) for symbol in symbols]) - expected) ** 2
    return GameResult(len(message) / draws, expected, math.sqrt(variance / draws), float(entropy(weights)))
