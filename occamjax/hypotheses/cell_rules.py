"""Counting for rules that give a label to each cell of a subset of inputs: truth tables and votes.

Keys, cells and variants are those of `Subsets`, which counts small subsets on the device. Its cost doubles
with each input, while a histogram of the rows' cells costs one pass, so large subsets are counted that way.
"""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Protocol

import numpy as np

from occamjax.hypotheses.inputs import InputSpace
from occamjax.hypotheses.literals import Literals
from occamjax.hypotheses.protocol import Jobs, Key, Screen, Tile
from occamjax.hypotheses.ranks import subsets_by_prefix
from occamjax.hypotheses.sized import constant_jobs
from occamjax.hypotheses.subsets import Subsets, Variants, key_of, subset_work
from occamjax.kernels.tiling import Tiling

_MOST_DEVICE_INPUTS = 7
_MOST_DEVICE_VARIANTS = 2**12  # when every variant is listed
_JOB_VALUES = 2**20
_HISTOGRAM_WORK, _HOST_WORK, _DEVICE_WORK = 2**11, 2**9, 2**7  # for a row; for a step of `best_gain`


class CellVariants(Variants, Protocol):
    @property
    def steps(self) -> int:
        """About how many additions `best_gain` makes for one subset."""

    @property
    def block(self) -> int:
        """How many variants to list at a time. It divides `count`."""

    def block_gains(self, scores: np.ndarray, number: int) -> np.ndarray:
        """The `gains` of one block, for the scores (labels, cells) of one subset."""


class CellSpace(InputSpace):
    @abstractmethod
    def variants(self, size: int) -> CellVariants: ...

    @property
    def work(self) -> int:
        inputs, rows, work = len(self.inputs), self.sample.rows, 0
        for size in self.sizes:
            subsets, steps = math.comb(inputs, size), self.variants(size).steps
            if size <= _MOST_DEVICE_INPUTS:
                work += subset_work(inputs, size, rows, self.labels) + subsets * steps * _DEVICE_WORK
            else:
                work += subsets * (rows * _HISTOGRAM_WORK + steps * _HOST_WORK)
        return work

    def tiles(self, tiling: Tiling) -> Jobs:
        return self._jobs(
            lambda size: self._counter(
                size, self.variants(size).count <= _MOST_DEVICE_VARIANTS, tiling
            ).tiles()
        )

    def contenders(self, screen: Screen, tiling: Tiling) -> Jobs:
        return self._jobs(lambda size: self._counter(size, True, tiling).contenders(screen))

    def _jobs(self, jobs: Callable[[int], Jobs]) -> Jobs:
        return Jobs.chain([constant_jobs(self.sample, self.code.overheads[0]), *map(jobs, self.sizes)])

    def _counter(self, size: int, fits: bool, tiling: Tiling) -> Subsets | _Histograms:
        if fits and size <= _MOST_DEVICE_INPUTS:
            return Subsets(self.inputs, size, self.code.overheads[size], self.variants(size), tiling)
        return _Histograms(self.inputs, size, self.code.overheads[size], self.variants(size))


class _Histograms:
    """The subsets of `size` inputs, counted on the host."""

    def __init__(self, inputs: Literals, size: int, overhead: float, variants: CellVariants) -> None:
        self.inputs, self.size, self.overhead, self.variants = inputs, size, overhead, variants
        self.sample = inputs.columns.sample
        self.count = math.comb(len(inputs), size)

    def tiles(self) -> Jobs:
        blocks = self.variants.count // self.variants.block

        def run(job: int) -> Tile:
            rank, block = divmod(job, blocks)
            (subset,) = subsets = self._subsets(rank, 1)
            scores, baseline = self._scores(subsets)
            first = block * self.variants.block
            return Tile(
                baseline - self.variants.block_gains(scores[..., 0], block),
                self.overhead + self.inputs.bits[subset].sum(),
                0,
                lambda places: [key_of(subset.tolist(), first + place) for place in places.tolist()],
            )

        return Jobs(self.count * blocks, run)

    def contenders(self, screen: Screen) -> Jobs:
        height = max(1, _JOB_VALUES // max(self.sample.rows, self.variants.steps // self.size))

        def run(job: int) -> Tile:
            subsets = self._subsets(job * height, height)
            bits = self.overhead + self.inputs.bits[subsets].sum(1)
            if not screen.admits(np.zeros(1, int), bits.min(), 0).any():
                return Tile.of([])
            scores, baseline = self._scores(subsets)

            def keys(places: np.ndarray) -> list[Key]:
                return [
                    key_of(subsets[i].tolist(), self.variants.best_variant(scores[..., i])) for i in places
                ]

            return Tile(baseline - self.variants.best_gain(np, scores), bits, 0, keys)

        return Jobs(-(-self.count // height), run)

    def _subsets(self, start: int, count: int) -> np.ndarray:
        ranks = np.arange(start, min(start + count, self.count))
        return subsets_by_prefix(ranks, len(self.inputs), self.size)

    @cached_property
    def _failures(self) -> np.ndarray:
        return ~self.inputs.truths(np.arange(len(self.inputs)))

    def _scores(self, subsets: np.ndarray) -> tuple[np.ndarray, int]:
        """The scores (labels, cells, subsets) and the baseline, as `kernels.scores` defines them."""
        labels, cells = self.sample.layout.label_count, 2**self.size
        bins = np.tile(self.sample.codes.astype(np.min_scalar_type(labels * cells - 1)), (len(subsets), 1))
        for column in subsets.T:
            bins += bins
            bins += self._failures[column]
        counts = np.stack([np.bincount(each, minlength=labels * cells) for each in bins], dtype=np.int32)
        scores = np.ascontiguousarray(counts.T).reshape(labels, cells, len(subsets))
        return scores - scores[0] if labels == 2 else scores, self.inputs.rows.baseline
