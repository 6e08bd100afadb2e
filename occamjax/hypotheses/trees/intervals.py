"""Exact trees of depth 2 over every threshold, by branch and bound.

Roots are taken cheapest first, which for pointed thresholds is a random order, so those already counted
cut each column into ever finer intervals. A root inside an interval sends left at least the rows that the
interval's lower end does, and right at least those that its upper end does, and a subtree errs no less
on more rows. So the two ends give floors for every root between them.

A root that survives is counted on a coarse histogram, which gives its own floors. Only if it survives
those too is every literal counted under it.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from occamjax.hypotheses.literals import Literals
from occamjax.hypotheses.trees.exact import NANOSECOND, Brief, Found, in_blocks
from occamjax.hypotheses.trees.histograms import Histogram, Spans
from occamjax.hypotheses.trees.subtrees import Menu, Subtrees, join, leaves_and_stumps
from occamjax.kernels.splits import split_gain

_BANDS = 16  # of bits, within which a floor takes every literal to cost the least
_BATCH = 128  # roots counted before the floors are looked at again
_BLOCK = 2**12
_HELD = 2**20  # counts


class Intervals:
    """Its roots are the literals' indices."""

    def __init__(self, literals: Literals, depth: int) -> None:
        self.literals, self.depth, self.menu = literals, depth, Menu.of(literals)
        self.sample = literals.columns.sample
        self.labels = len(self.sample.layout.labels)

    @property
    def work(self) -> int:
        """Even on labels that are noise, a root rules out about `sqrt(rows) / 4` of its neighbours."""
        rows, count, columns = self.sample.rows, len(self.literals), len(self.literals.columns.used)
        work = 20 * rows * columns + 20 * count * self.labels
        if self.depth > 1:
            roots, passes = 0, 0
            for position in self.literals.columns.used:
                cuts = self.literals.columns.cuts(position)
                counted = min(len(cuts), 4 * math.isqrt(rows) + int(np.count_nonzero(cuts.low)))
                roots, passes = roots + counted, passes + 2 * counted.bit_length()
            work += 8 * roots * count * self.labels + passes * (3 * rows * columns + 200_000)
        return work * NANOSECOND

    def blocks(self) -> list[np.ndarray]:
        """They start short, so that the screen soon has good trees to compare with."""
        ends = [2]
        while ends[-1] < len(self.literals):
            ends.append(ends[-1] + min(2 * ends[-1], _BLOCK))
        return np.split(np.arange(len(self.literals)), ends[:-1])

    def stumps(self, brief: Brief) -> list[Found]:
        return brief.best_of(self._shallow(self._fine.whole[None]), self.sample.rows)

    def trees(self, roots: np.ndarray, brief: Brief) -> list[Found]:
        def wanted(size: Any, gain: Any, bits: Any, pointed: Any) -> np.ndarray:
            return brief.admits(size, self.sample.rows - gain, bits, pointed)

        floors, found = self._floors, []
        while (roots := roots[floors.by_neighbours(roots, brief)]).size:
            batch, roots = roots[:_BATCH], roots[_BATCH:]
            for some in _by_column(self._fine, batch[floors.by_counting(batch, brief)]):
                below = self._shallow(self._fine.branches(some).reshape(2 * len(some), self.labels, -1))
                found.append(join(below, np.zeros_like(some), self.menu.take(some), wanted))
        return brief.best_of(Subtrees.chain(found), self.sample.rows) if found else []

    @cached_property
    def _fine(self) -> Histogram:
        spans = Spans.of(self.literals)
        return Histogram(spans, np.ones(spans.count + 1, bool), self.sample.codes, self.labels)

    @cached_property
    def _floors(self) -> _Floors:
        return _Floors(self.literals, self._fine.spans)

    def _shallow(self, before: np.ndarray) -> Subtrees:
        spans, totals = self._fine.spans, self._fine.totals(before)
        inside = before.take(spans.stop, axis=2) - before.take(spans.start, axis=2)
        gains = split_gain(np, inside.swapaxes(0, 1), (totals[..., None] - inside).swapaxes(0, 1))
        return leaves_and_stumps(totals, inside, gains, self.menu)


class _Floors:
    """The fewest errors that a branch can make with a leaf, and with a stump from each band of literals."""

    def __init__(self, literals: Literals, spans: Spans) -> None:
        self.literals, self.spans, sample = literals, spans, literals.columns.sample
        dear = spans.ordered & (literals.pointed > 0) & (literals.place >= math.isqrt(sample.rows))
        marked = np.zeros(spans.count + 1, bool)
        marked[spans.edges] = marked[spans.start] = marked[spans.stop[~dear]] = True
        self.coarse = Histogram(spans, marked, sample.codes, len(sample.layout.labels))
        below, between = self.coarse.edge_below[spans.stop], ~marked[spans.stop]
        # The cheapest of the thresholds between two marked edges stands for them all.
        cheapest = np.full(self.coarse.width, len(literals))
        np.minimum.at(cheapest, below[between], np.flatnonzero(between))
        shown = np.union1d(np.flatnonzero(~between), cheapest[cheapest < len(literals)])
        bits = literals.bits[shown]
        band = np.searchsorted(np.linspace(bits[0], bits[-1], _BANDS + 1)[1:-1], bits)
        band += _BANDS * literals.pointed[shown]
        shown = shown[np.argsort(band, kind="stable")]
        self.band_starts = np.unique(np.sort(band), return_index=True)[1]
        self.start, self.least = self.coarse.edge_below[spans.start[shown]], below[shown]
        self.most = self.least + between[shown]

        firsts = shown[self.band_starts]
        size, bits, pointed = (
            np.add.outer(each, each)
            for each in (
                np.append(0, part[firsts]) for part in (np.ones_like(below), literals.bits, literals.pointed)
            )
        )
        self.size, self.bits, self.pointed = (part.ravel()[1:] for part in (1 + size, bits, pointed))
        """Of each pair of branches but two leaves."""
        # The thresholds counted so far, in order, between two that belong to no column.
        self.stops = np.array([-1, spans.count + 1])
        self.known = np.zeros((2, 2, 1 + len(firsts)), np.int32)

    def by_neighbours(self, roots: np.ndarray, brief: Brief) -> np.ndarray:
        """Whether each root may matter, going by the ends of its interval."""
        spans = self.spans
        above = np.searchsorted(self.stops, spans.stop[roots])
        names = np.where(spans.ordered[roots], above * len(spans.edges) + spans.slot[roots], -1 - roots)
        _, firsts, interval = np.unique(names, return_index=True, return_inverse=True)
        cheapest, above = roots[firsts], above[firsts]
        slot, ordered = spans.slot[cheapest], spans.ordered[cheapest]
        left = self.known[above - 1, 0] * (ordered & (self.stops[above - 1] > spans.edges[slot]))[:, None]
        right = self.known[above, 1] * (ordered & (self.stops[above] <= spans.edges[slot + 1]))[:, None]
        return self._hopeful(cheapest, left, right, brief)[interval]

    def by_counting(self, roots: np.ndarray, brief: Brief) -> np.ndarray:
        """Whether each of these roots, in ascending order, may matter, going by its own coarse counts."""
        floors = np.empty((len(roots), *self.known.shape[1:]), np.int32)
        for some in _by_column(self.coarse, roots):
            before = np.moveaxis(self.coarse.branches(some), 2, 0)
            totals, start = self.coarse.totals(before), before.take(self.start, axis=3)
            inside = before.take(self.most, axis=3) - start
            outside = totals[..., None] - before.take(self.least, axis=3) + start
            stumps = np.maximum.reduceat(split_gain(np, inside, outside), self.band_starts, axis=2)
            gains = np.concatenate([totals.max(0)[..., None], stumps], axis=2)
            floors[np.searchsorted(roots, some)] = totals.sum(0)[..., None] - gains
        ordered = self.spans.ordered[roots]
        self.stops, places = np.unique(
            np.append(self.stops, self.spans.stop[roots[ordered]]), return_index=True
        )
        self.known = np.concatenate([self.known, floors[ordered]])[places]
        return self._hopeful(roots, floors[:, 0], floors[:, 1], brief)

    def _hopeful(self, roots: np.ndarray, left: np.ndarray, right: np.ndarray, brief: Brief) -> np.ndarray:
        errors = (left[:, :, None] + right[:, None]).reshape(len(roots), left.shape[1] ** 2)[:, 1:]
        bits = self.literals.bits[roots, None] + self.bits
        return brief.admits(self.size, errors, bits, self.literals.pointed[roots, None] + self.pointed).any(1)


def _by_column(histogram: Histogram, roots: np.ndarray) -> Iterator[np.ndarray]:
    """Roots that share a column, as many at a time as the histogram has room for."""
    slots = histogram.spans.slot[roots]
    for slot in np.unique(slots):
        mine = roots[slots == slot]
        yield from (mine[block] for block in in_blocks(len(mine), _HELD // histogram.whole.size))
