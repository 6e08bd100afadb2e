import itertools
import math
from fractions import Fraction

import numpy as np
import pytest

from occamjax import codes


@pytest.mark.parametrize("build", [codes.huffman, codes.shannon])
class TestFromWeights:
    def test_one_symbol_round_trips(self, build):
        code = build({"only": 3, "never": 0})
        assert code.lengths == {"only": 1}
        assert code.decode(code.encode(["only"] * 3)) == ["only"] * 3

    @pytest.mark.parametrize("weights", [{}, [0], [1, -1], [1, math.nan], [1, math.inf]])
    def test_bad_weights_are_refused(self, build, weights):
        with pytest.raises(ValueError, match="weights"):
            build(weights)

    @pytest.mark.parametrize("weights", [["1"], [None], 3, np.ones((2, 2))])
    def test_weights_must_be_numbers(self, build, weights):
        with pytest.raises(TypeError, match="weights"):
            build(weights)

    def test_it_is_within_one_bit_of_the_entropy_and_never_under(self, build):
        rng = np.random.default_rng(0)
        for _ in range(100):
            p = rng.dirichlet(np.full(rng.integers(2, 30), 0.5))
            code = build(p)
            assert 0 <= codes.expected_length(p, code) - codes.entropy(p) < 1
            message = rng.integers(len(p), size=30).tolist()
            assert code.decode(code.encode(message)) == message

    def test_extreme_weights_neither_overflow_nor_vanish(self, build):
        assert len(build([1e308, 1e308, 5e-324, 10**400, Fraction(1, 3), np.float32(2)]).words) == 6


def test_huffman_never_compares_symbols():
    weights = {"a": 1, 7: 1, None: 2, (1, 2): 2}
    code = codes.huffman(weights)
    assert sum(weight * code.lengths[symbol] for symbol, weight in weights.items()) == 12


def test_huffman_words_may_pass_64_bits():
    weights = [1, 1]
    while len(weights) < 70:
        weights.append(weights[-1] + weights[-2])
    code = codes.huffman(weights)
    assert max(code.lengths.values()) == 69
    assert codes.is_complete(code.lengths)
    assert code.decode(code.encode(range(70))) == list(range(70))


def test_huffman_is_the_cheapest_code():
    legal = [ls for ls in itertools.product(range(1, 5), repeat=5) if sum(16 >> bits for bits in ls) <= 16]
    for weights in np.random.default_rng(1).integers(1, 30, (100, 5)):
        assert weights @ list(codes.huffman(weights).lengths.values()) == (legal @ weights).min()


@pytest.mark.parametrize(
    ("weights", "lengths"),
    [
        ([0.1, 0.2, 0.2, 0.5], [4, 3, 3, 1]),
        ([2**60, 2**60 + 1], [2, 1]),
        ([0.5, 0.5, 2.0**-60], [2, 2, 61]),
        ([1, 1, 2], [2, 2, 1]),
    ],
)
def test_shannon_lengths_are_exact(weights, lengths):
    assert list(codes.shannon(weights).lengths.values()) == lengths


def test_canonical_words_count_upward():
    code = codes.canonical({"a": 3, "b": 1, "c": 3.0, "d": math.inf, "e": 4})
    assert code.words == {"a": "100", "b": "0", "c": "101", "e": "1100"}


@pytest.mark.parametrize("lengths", [[1, 1, 60], [1.5], [0], [-1], [math.nan], [], [math.inf]])
def test_canonical_refuses_lengths_that_no_code_has(lengths):
    with pytest.raises(ValueError, match="lengths"):
        codes.canonical(lengths)
