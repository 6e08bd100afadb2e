"""Every subset of a few literals, on a stack of samples, in one compiled call.

A subset's *moment* is the mass, for each label, of the rows on which all its literals hold: a count on a
sample, or a probability under a distribution. The mass of a cell, and so the errors or the risk of a rule,
follows from the moments of the subset's own subsets by inclusion and exclusion.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from functools import lru_cache, partial, reduce
from operator import add, and_
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

Variants = tuple[tuple[int, ...], ...]
"""For each rule on one subset, the label of each cell. Cells are numbered as in `kernels.cells`."""


@lru_cache(16)
def subsets(literals: int, size: int) -> np.ndarray:
    """Every subset (subsets, size), each ascending, ordered by its largest literal, then the next largest."""
    members = itertools.chain.from_iterable(itertools.combinations(range(literals), size))
    listed = np.fromiter(members, np.int32).reshape(math.comb(literals, size), size)
    return (literals - 1 - listed)[::-1, ::-1].copy()


@lru_cache(16)
def faces(literals: int, size: int) -> np.ndarray:
    """(2^size, subsets): where in `subsets` each subset is, less the literals that cell c makes false."""
    members, ranks = subsets(literals, size), []
    for dropped in itertools.product((False, True), repeat=size):
        kept = [place for place in range(size) if not dropped[place]]
        rank = np.zeros(len(members), np.int32)
        for count, place in enumerate(kept, 1):
            rank += np.array([math.comb(n, count) for n in range(literals)], np.int32)[members[:, place]]
        ranks.append(rank)
    return np.array(ranks)


def mistakes(moments: Sequence[Any], where: Any, variants: Variants) -> list[Any]:
    """The mass (subsets, samples) that each variant gets wrong.

    `moments[k][label]` is (subsets of size k, samples), and `where` is from `faces`.
    """
    size, labels = len(where).bit_length() - 1, range(len(moments[0]))
    cells = [[moments[size][label] for label in labels]]
    for cell in range(1, 2**size):
        cells.append([moments[size - cell.bit_count()][label][where[cell]] for label in labels])
    for bit in (1 << place for place in range(size)):
        for cell in (cell for cell in range(2**size) if cell & bit):
            cells[cell] = [
                either - holds for either, holds in zip(cells[cell], cells[cell ^ bit], strict=True)
            ]
    total = reduce(add, moments[0])
    return [total - reduce(add, (cells[cell][label] for cell, label in enumerate(v))) for v in variants]


@jax.jit
def count_moments(words: jax.Array, labels: jax.Array, members: Sequence[jax.Array]) -> list[Any]:
    """From the words (samples, literals or labels, W), the moments of the `subsets` of each size."""
    # With the samples last, gathering a literal copies a row, and every loop runs along the samples.
    words, labels = lax.optimization_barrier((words.transpose(2, 1, 0), labels.transpose(2, 1, 0)))

    def of_size(subset: jax.Array) -> list[jax.Array]:
        def count_word(counts: list[jax.Array], word: tuple[jax.Array, jax.Array]) -> tuple[Any, None]:
            holds = [word[0][member] for member in subset.T]
            ones = (lax.population_count(reduce(and_, holds, label)).astype(jnp.int32) for label in word[1])
            return list(map(add, counts, ones)), None

        zeros = [jnp.zeros((len(subset), words.shape[-1]), jnp.int32)] * labels.shape[1]
        return lax.scan(count_word, zeros, (words, labels), unroll=8)[0]

    return [of_size(subset) for subset in members]


@partial(jax.jit, static_argnames="variants")
def best_variants(
    words: jax.Array,
    labels: jax.Array,
    members: Sequence[jax.Array],
    where: Sequence[jax.Array],
    variants: tuple[Variants, ...],
) -> list[jax.Array]:
    """For each size, `errors * variants + variant` (subsets, samples) of the first best variant."""
    moments = lax.optimization_barrier(count_moments(words, labels, members))
    best = []
    for places, each in zip(where, variants, strict=True):
        ranked = (errors * len(each) + v for v, errors in enumerate(mistakes(moments, places, each)))
        best.append(reduce(jnp.minimum, ranked))
    return best
