"""Counting for classes whose rules are a subset of literals and a *variant*: a labelling of its cells.

A subset is a prefix, its k - 1 first literals, and a last one. Prefixes are listed by their largest
literal, then their next largest, and so on; so the prefixes of one block have nearly the same last
literals to try. A key is (k, the prefix from its largest literal down, the last literal, the variant).
"""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import jax
import numpy as np

from occamjax.hypotheses.frontier import records
from occamjax.hypotheses.literals import Literals
from occamjax.hypotheses.protocol import Jobs, Key, Screen, Tile
from occamjax.hypotheses.ranks import subsets_by_largest
from occamjax.kernels import cells
from occamjax.kernels.cells import Variants
from occamjax.kernels.packing import bucket, pad
from occamjax.kernels.tiling import Tiling

_PACKING_WORK = 2**7  # for one literal on one row
_SINGLE_WORK = 2**13  # for one literal and label, counted by a histogram
_COMPILING_WORK = 2**33  # for one cell
_IN_FLIGHT = 3  # calls started ahead of the one that the host reads, so that the device is never idle


def key_of(subset: list[int], variant: int) -> Key:
    return len(subset), *reversed(subset[:-1]), subset[-1], variant


def subset_of(key: Key) -> list[int]:
    """A key's literals, ascending."""
    return [*reversed(key[1:-2]), key[-2]]


def subset_work(literals: int, size: int, rows: int, labels: int) -> int:
    """`Space.work` for `Subsets.contenders`."""
    if size == 1:
        return (literals * labels + rows) * _SINGLE_WORK
    cell_work = 2 ** (size - 1) * (rows + (400 if labels <= 2 else 2000 * labels))
    counting = (math.comb(literals, size) + 64 * math.comb(literals, size - 1)) * cell_work
    return counting + _PACKING_WORK * literals * rows + _COMPILING_WORK * 2 ** min(size, 10)


class Subsets:
    """The subsets of `size` literals. A rule costs `overhead` and the bits of its literals."""

    def __init__(
        self, literals: Literals, size: int, overhead: float, variants: Variants, tiling: Tiling
    ) -> None:
        self.literals, self.size, self.overhead, self.variants, self.tiling = (
            literals,
            size,
            overhead,
            variants,
            tiling,
        )
        self.prefix_count = math.comb(max(len(literals) - 1, 0), size - 1) if len(literals) >= size else 0
        tile = min(
            tiling.tile, max(64, 2**12 * tiling.tile // (literals.rows.width * len(literals.rows.everything)))
        )
        self.width = min(bucket(math.isqrt(tile) // 2 ** min(size - 1, 2), 2), _coarse(len(literals)))
        self._tile = tile

    def tiles(self) -> Jobs:
        if self.size == 1:
            return self._singles(every=True)
        # A job holds every variant of its prefixes with every last literal.
        height = self._height(
            min(self._tile // self.width, 32 * self._tile // (len(self.literals) * self.variants.count + 1))
        )

        def run(job: int) -> Tile:
            prefixes = self._prefixes(job * height, height)
            blocks = list(self._count(prefixes, height, cells.all_errors))
            errors = np.concatenate([np.asarray(block)[: len(prefixes)] for _, block in blocks], axis=1)
            lasts = np.arange(blocks[0][0], blocks[0][0] + errors.shape[1])
            listed = np.flatnonzero((lasts > prefixes[:, -1:]) & (lasts < len(self.literals)))
            errors = errors.reshape(-1, self.variants.count).take(listed, axis=0)
            places = listed.astype(np.int32)
            rows = places // len(lasts)  # several times as quick as `divmod`
            places += blocks[0][0] - rows * len(lasts)
            return self._tile_of(prefixes, rows, places, errors, every=True)

        return Jobs(-(-self.prefix_count // height), run)

    def contenders(self, screen: Screen) -> Jobs:
        if self.size == 1:
            return self._singles(every=False)
        height = self._height(self._tile // self.width)
        bits, pointed = self.literals.bits, self.literals.pointed

        def run(job: int) -> Tile:
            prefixes = self._prefixes(job * height, height)
            prefix_bits, prefix_pointed = self.overhead + bits[prefixes].sum(1), pointed[prefixes].sum(1)
            if not screen.admits(np.zeros(1, int), prefix_bits.min() + bits[prefixes[0, -1] + 1], 0).any():
                return Tile.of([])  # not even a rule without errors could matter
            found = [np.zeros((3, 0), np.int64)]
            for start, (errors, floors) in self._count(prefixes, height, cells.fewest_errors):
                block = slice(start, start + self.width)
                floors = np.asarray(floors)[: len(prefixes)]
                hopeful = screen.admits(
                    floors, prefix_bits + bits[start], prefix_pointed + pointed[block].min()
                )
                if (rows := np.flatnonzero(hopeful & (floors != cells.NO_RULE))).size:
                    opened = np.asarray(errors)[rows, : len(bits[block])]
                    row, place = np.nonzero(records(opened, pointed[block]) & (opened != cells.NO_RULE))
                    found.append(np.stack([rows[row], start + place, opened[row, place]]))
            row, last, errors = np.concatenate(found, axis=1)
            order = np.lexsort((last, row))
            return self._tile_of(prefixes, row[order], last[order], errors[order], every=False)

        return Jobs(-(-self.prefix_count // height), run)

    def _singles(self, *, every: bool) -> Jobs:
        def run(_: int) -> Tile:
            held = self.literals.scores()
            rest = self.literals.rows.scores(self.literals.rows.everything)[:, None] - held
            scores = np.stack([held, rest], axis=1)
            gains = self.variants.gains(np, scores).T if every else self.variants.best_gain(np, scores)
            errors, lasts = self.literals.rows.baseline - gains, np.arange(len(self.literals))
            return self._tile_of(np.zeros((1, 0), int), np.zeros_like(lasts), lasts, errors, every=every)

        return Jobs(self.prefix_count, run)

    def _height(self, counts: int) -> int:
        """Prefixes in a block. It does not depend on the devices, so neither do the jobs."""
        return min(bucket(counts // 2 ** (self.size - 1) + 1, 2), _coarse(self.prefix_count))

    def _prefixes(self, start: int, count: int) -> np.ndarray:
        """Prefixes number `start` onward, each ascending."""
        ranks = np.arange(start, min(start + count, self.prefix_count))
        return subsets_by_largest(ranks, len(self.literals), self.size - 1)

    @cached_property
    def _lasts(self) -> list[cells.Lasts]:
        blocks = []
        for start in range(0, len(self.literals), self.width):
            words = pad(self.literals.words[:, start : start + self.width], self.width, axis=1)
            index = np.arange(start, start + self.width, dtype=np.int32)
            index[index >= len(self.literals)] = -1
            blocks.append(cells.Lasts(words, self.literals.rows.scores(words), index))
        return self.tiling.put(blocks)

    @cached_property
    def _shared(self) -> tuple[Any, Any]:
        return self.tiling.put((self.literals.rows.first, np.int32(self.literals.rows.baseline)))

    def _count(self, prefixes: np.ndarray, height: int, kernel: Any) -> Iterator[tuple[int, Any]]:
        """The kernel's result for each block of last literals that follows some prefix, with its start."""
        height = self.tiling.even(height)
        largest = np.full(height, cells.NO_RULE, np.int32)
        largest[: len(prefixes)] = prefixes[:, -1]
        words = self.literals.words[:, pad(prefixes, height)]
        block = cells.prepare(words, largest, self.literals.rows.everything, self._shared[0])
        started: deque[tuple[int, jax.Array]] = deque()
        for number in range((int(largest[0]) + 1) // self.width, len(self._lasts)):
            started.append(
                (
                    number * self.width,
                    kernel(block, self._lasts[number], *self._shared, self.variants, self.tiling),
                )
            )
            if len(started) > _IN_FLIGHT:
                yield started.popleft()
        yield from started

    def _tile_of(
        self, prefixes: np.ndarray, rows: np.ndarray, lasts: np.ndarray, errors: np.ndarray, *, every: bool
    ) -> Tile:
        """Subset i is `prefixes[rows[i]]` and `lasts[i]`; `errors` has every variant of it, or the best."""

        def total(values: np.ndarray) -> np.ndarray:
            if values.min() == values.max():
                return self.size * values[:1]
            return values[prefixes].sum(1).take(rows) + values.take(lasts)

        bits, pointed = self.overhead + total(self.literals.bits), total(self.literals.pointed)

        def keys(places: np.ndarray) -> list[Key]:
            chosen, variants = np.divmod(places, self.variants.count if every else 1)
            subsets = np.column_stack([prefixes[rows[chosen]], lasts[chosen]]).tolist()
            pairs = zip(
                subsets, variants.tolist() if every else map(self._best_variant, subsets), strict=True
            )
            return [key_of(subset, variant) for subset, variant in pairs]

        return (
            Tile(errors, bits[:, None], pointed[:, None], keys)
            if every
            else Tile(errors, bits, pointed, keys)
        )

    def _best_variant(self, subset: list[int]) -> int:
        words = self.literals.rows.pack(self.literals.truths(np.array(subset)))
        masks = cells.cell_masks(np, words, self.literals.rows.everything)
        return self.variants.best_variant(self.literals.rows.scores(masks))


def _coarse(size: int) -> int:
    """A power of 4 from 16 up that holds `size`: few enough shapes that small problems share programs."""
    return bucket(math.isqrt(max(size, 1) - 1) + 1, 4) ** 2
