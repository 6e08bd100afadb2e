"""Every rule of a class that fits in memory."""

from __future__ import annotations

import operator
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from itertools import groupby

import numpy as np

from occamjax.engine.census import price_groups
from occamjax.engine.problem import Branch, Problem
from occamjax.hypotheses.prior import add_up
from occamjax.hypotheses.protocol import Key, Tile
from occamjax.kernels.tiling import Tiling
from occamjax.rules import Rule

MAX_RULES = 2**28
MAX_MATRIX_CELLS = 2**33
_BLOCK_CELLS = 2**22
_SHARE = 2**18  # rules that a thread looks up at a time


class Evaluation:
    """`errors`, `bits` and `n` have an entry for each rule, and `evaluation[i]` is rule i."""

    def __init__(self, problem: Problem, tiling: Tiling) -> None:
        self._problem = problem
        listed = 0
        for branch in problem.branches:
            listed += branch.space.size
            branch.refuse_above(listed, MAX_RULES, "hold in memory", "use scan, which streams them")
        self._tiles: list[tuple[Branch, Tile]] = []
        for branch in problem.branches:
            jobs = branch.space.tiles(tiling)
            self._tiles += [(branch, jobs.run(job)) for job in range(jobs.count)]
        self._starts = np.cumsum([0, *(tile.errors.size for _, tile in self._tiles)])

    def __len__(self) -> int:
        return int(self._starts[-1])

    @cached_property
    def errors(self) -> np.ndarray:
        return self._joined([tile.errors for _, tile in self._tiles], np.int64)

    @cached_property
    def bits(self) -> np.ndarray:
        return self._joined([add_up(tile.bits, branch.surcharge) for branch, tile in self._tiles], np.float64)

    @cached_property
    def n(self) -> np.ndarray:
        """The rows, less one for each of the rule's literals that points at a row."""
        return self._joined([self._problem.sample.rows - tile.pointed for _, tile in self._tiles], np.int64)

    def __getitem__(self, index: int) -> Rule:
        if not -len(self) <= operator.index(index) < len(self):
            raise IndexError(f"rule {index} is out of range: there are {len(self):,}")
        index = int(index) % len(self)
        return self._problem.rule(self._keys(index, index + 1)[0])

    def __iter__(self) -> Iterator[Rule]:
        for start in range(0, len(self), 1024):
            yield from map(self._problem.rule, self._keys(start, start + 1024))

    def __repr__(self) -> str:
        return f"<Evaluation of {len(self):,} rules of {self._problem.hypotheses}>"

    def bounds(self, delta: float = 0.05, method: str = "binomial") -> np.ndarray:
        """Each rule's bound. With probability at least `1 - delta`, they all hold at once."""
        confidence = self._problem.confidence(delta, method)
        if not len(self):
            return np.zeros(0)
        groups = [
            price_groups(add_up(tile.bits, branch.surcharge), tile.pointed) for branch, tile in self._tiles
        ]
        prices = np.unique(np.concatenate([each for each, _ in groups]))
        tiles = [tile for _, tile in self._tiles]
        low = min(int(tile.errors.min(initial=confidence.rows)) for tile in tiles)
        span = max(int(tile.errors.max(initial=0)) for tile in tiles) + 1 - low
        if len(prices) * span > 8 * len(self):
            return confidence.bounds(self.errors, self.bits, confidence.rows - self.n)
        # A bound depends only on the errors and the price, so each pair is solved once.
        offsets = [(np.searchsorted(prices, each) * span - low)[group] for each, group in groups]
        occurs = np.full(len(prices) * span, len(prices) * span < len(self) // 128)  # few pairs: solve all
        if not occurs[0]:
            for tile, offset in zip(tiles, offsets, strict=True):
                occurs[tile.errors + offset] = True
        price, errors = np.divmod(np.flatnonzero(occurs), span)
        table = np.empty(len(occurs))
        table[occurs] = confidence.bounds(errors + low, prices.real[price], prices.imag[price].astype(int))
        return self._looked_up(table, offsets)

    def error_matrix(self, start: int = 0, stop: int | None = None) -> np.ndarray:
        """Booleans (stop - start, rows): where each of the rules `start` to `stop - 1` errs, in X's order."""
        start, stop = operator.index(start), len(self) if stop is None else operator.index(stop)
        sample = self._problem.sample
        if not 0 <= start <= stop <= len(self):
            raise ValueError(
                f"start and stop must be in order, from 0 to {len(self)}; got {start} and {stop}"
            )
        if (stop - start) * sample.rows > MAX_MATRIX_CELLS:
            most = MAX_MATRIX_CELLS // sample.rows
            raise ValueError(
                f"{stop - start:,} rules by {sample.rows:,} rows is too large; take {most:,} at a time"
            )
        matrix = np.empty((stop - start, sample.rows), bool)
        step, done = max(1, _BLOCK_CELLS // sample.rows), 0
        for first in range(start, stop, step):
            for number, keys in groupby(self._keys(first, min(first + step, stop)), key=lambda key: key[0]):
                predictions = self._problem.branches[number].space.predictions([key[1:] for key in keys])
                matrix[done : done + len(predictions)] = predictions != sample.codes
                done += len(predictions)
        return matrix

    def _keys(self, start: int, stop: int) -> list[Key]:
        keys = []
        for number in range(int(np.searchsorted(self._starts, start, side="right")) - 1, len(self._tiles)):
            (branch, tile), offset = self._tiles[number], self._starts[number]
            if offset >= stop:
                break
            places = np.arange(max(start - offset, 0), min(stop - offset, tile.errors.size))
            keys += [(branch.number, *key) for key in tile.keys(places)]
        return keys

    def _looked_up(self, table: np.ndarray, offsets: list[np.ndarray]) -> np.ndarray:
        """`table[errors + offset]` for every rule. NumPy lets the threads run at once."""
        result = np.empty(len(self))
        shares: list[tuple[np.ndarray, ...]] = []
        for (_, tile), offset, start in zip(self._tiles, offsets, self._starts, strict=False):
            out = result[start : start + tile.errors.size].reshape(tile.errors.shape)
            whole = tile.errors, np.broadcast_to(offset, out.shape), out
            shares += zip(*(np.array_split(part, 1 + out.size // _SHARE) for part in whole), strict=True)

        def fill(errors: np.ndarray, offset: np.ndarray, out: np.ndarray) -> None:
            table.take(errors + offset, out=out, mode="clip")

        with ThreadPoolExecutor(os.cpu_count()) as pool:
            list(pool.map(fill, *zip(*shares, strict=True)))
        return result

    def _joined(self, parts: list[np.ndarray | int], dtype: type) -> np.ndarray:
        joined: np.ndarray = np.empty(len(self), dtype)
        for part, (_, tile), start in zip(parts, self._tiles, self._starts, strict=False):
            joined[start : start + tile.errors.size].reshape(tile.errors.shape)[...] = part
        return joined
