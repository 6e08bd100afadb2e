"""Two ways to count parities. Both give a subset's *spectrum*: the score of its even rows less its odd rows.

Scores are those of `kernels.scores`, less the zeros of the first of two labels: a spectrum is (parts, ...).
"""

from __future__ import annotations

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from occamjax.kernels.scores import mask_scores, pair_scores
from occamjax.kernels.tiling import Tiling

_RADIX = 2  # levels of butterflies in one pass over a block


class Patterns(NamedTuple):
    """The rows' inputs as numbers, cut in two. Padding has the sign 0."""

    low: Any  # (rows,) int32: the part, and below it the low inputs
    high: Any  # (rows,) uint32: the other inputs
    sign: Any  # (rows,) what the row adds to its part's score, in a type that holds any sum


def fewest_errors(xp: Any, spectrum: Any, totals: Any, rows: Any) -> Any:
    """The errors of the best pair of labels. `totals` (parts,) is the spectrum of the empty subset."""
    if len(spectrum) == 1:
        return (rows - abs(spectrum[0])) >> 1
    # Halved apart, so that no sum passes the number of rows. A total and its spectrum are both even or odd.
    odd = [(total >> 1) - (part >> 1) for total, part in zip(totals, spectrum, strict=True)]
    even = [total - count for total, count in zip(totals, odd, strict=True)]
    right, most_odd, most_even = xp.zeros_like(odd[0]), odd[0], even[0]
    for label in range(1, len(spectrum)):
        right = xp.maximum(right, xp.maximum(most_odd + even[label], odd[label] + most_even))
        most_odd, most_even = xp.maximum(most_odd, odd[label]), xp.maximum(most_even, even[label])
    return rows - right


@partial(jax.jit, static_argnames=("low", "tiling"))
def transform(
    highs: jax.Array, patterns: Patterns, totals: jax.Array, rows: jax.Array, low: int, tiling: Tiling
) -> tuple[jax.Array, jax.Array]:
    """Every subset of the `low` low inputs, joined to each of the subsets `highs` (devices, lanes).

    Gives their spectra (devices, parts, 2^low, lanes), and the fewest errors (devices, low + 1, lanes) for
    each number of low inputs. The rows are read once a lane, to make a histogram; its Walsh-Hadamard
    transform then takes `low` additions a subset, however many rows there are.
    """

    def count(highs: jax.Array, patterns: Patterns, totals: jax.Array, rows: jax.Array) -> Any:
        odd = (lax.population_count(patterns.high[:, None] & highs[0]) & 1).astype(bool)
        signs = jnp.where(odd, -patterns.sign[:, None], patterns.sign[:, None])
        empty = jnp.zeros((len(totals) << low, highs.shape[1]), signs.dtype)
        spectrum = empty.at[patterns.low].add(signs, mode="promise_in_bounds")
        # A pass transforms the leading bits of a position and moves them to its end, so the last pass
        # restores the order. Lanes are the last axis, so every addition is of whole vectors.
        for level in range(0, low, _RADIX):
            terms = spectrum.reshape(len(totals), 2 ** min(_RADIX, low - level), -1, highs.shape[1])
            spectrum = lax.optimization_barrier(jnp.stack(_butterflies(list(terms.swapaxes(0, 1))), axis=2))
        spectrum = spectrum.reshape(len(totals), 2**low, -1)
        return spectrum[None], _least_by_size(fewest_errors(jnp, spectrum, totals, rows))[None]

    return tiling.spread(count)(highs, patterns, totals, rows)


def _butterflies(terms: list[jax.Array]) -> list[jax.Array]:
    """The Walsh-Hadamard transform of a few terms."""
    if len(terms) == 1:
        return terms
    half = len(terms) // 2
    pairs = list(zip(_butterflies(terms[:half]), _butterflies(terms[half:]), strict=True))
    return [a + b for a, b in pairs] + [a - b for a, b in pairs]


def _least_by_size(errors: jax.Array) -> jax.Array:
    """From (2^low, lanes), the least over the positions with each number of bits set."""
    most = jnp.full((len(errors).bit_length(), errors.shape[1]), jnp.iinfo(errors.dtype).max, errors.dtype)
    return most.at[lax.population_count(jnp.arange(len(errors)))].min(errors, mode="promise_in_bounds")


@partial(jax.jit, static_argnames="tiling")
def product(
    uppers: tuple[jax.Array, jax.Array],
    lowers: tuple[jax.Array, jax.Array],
    first: jax.Array | None,
    totals: jax.Array,
    rows: jax.Array,
    tiling: Tiling,
) -> tuple[jax.Array, jax.Array]:
    """Each of a block of subsets joined to each of another, from their packed parities.

    `uppers` is words (U, parts, W) and, for each, the rank at which its lowers end. `lowers` is words
    (parts, L, W) and their ranks. Gives the spectra (U, parts, L), and each upper's fewest errors.
    """

    def count(uppers: Any, lowers: Any, first: jax.Array | None, totals: jax.Array, rows: jax.Array) -> Any:
        upper, lower, parts = uppers[0].swapaxes(0, 1), lowers[0], len(totals)
        both = pair_scores(upper, lower, first, tiling.kernel)[-parts:]
        odd = (mask_scores(upper, first)[-parts:, :, None] - both) + (
            mask_scores(lower, first)[-parts:, None] - both
        )
        spectrum = totals[:, None, None] - odd - odd
        errors = jnp.where(lowers[1] < uppers[1][:, None], fewest_errors(jnp, spectrum, totals, rows), rows)
        return spectrum.swapaxes(0, 1), errors.min(1)

    return tiling.spread(count)(uppers, lowers, first, totals, rows)
