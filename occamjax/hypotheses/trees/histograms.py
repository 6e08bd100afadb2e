"""Counting every literal inside each branch of a root, from bins, with no literal packed."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from occamjax.data.cuts import AT_MOST
from occamjax.hypotheses.literals import Literals


class Spans(NamedTuple):
    """All columns' bins end to end. Literal `i` holds on the bins from `start[i]` to before `stop[i]`."""

    bins: np.ndarray
    """(rows, columns)"""
    count: int
    slot: np.ndarray
    """Each literal's column in `bins`."""
    start: np.ndarray
    stop: np.ndarray
    ordered: np.ndarray
    """Whether a literal is a threshold, so that it holds wherever the lower ones of its column do."""
    edges: np.ndarray
    """Each column's first bin, and then `count`."""

    @classmethod
    def of(cls, literals: Literals) -> Spans:
        columns = literals.columns
        cuts = [columns.cuts(position) for position in columns.used]
        edges = np.cumsum([0, *(each.bin_count for each in cuts)])
        slot = np.searchsorted(columns.used, literals.column)
        place = np.cumsum([0, *map(len, cuts)])[slot] + literals.place
        low, high, operator = (
            np.concatenate([getattr(each, name) for each in cuts])[place]
            for name in ("low", "high", "operator")
        )
        bins = np.column_stack([each.bins for each in cuts]) + edges[:-1]
        return cls(
            bins, int(edges[-1]), slot, edges[slot] + low, edges[slot] + high + 1, operator == AT_MOST, edges
        )


class Histogram:
    """Counts of labels over bins that are merged between the `marked` edges of the spans' bins."""

    def __init__(self, spans: Spans, marked: np.ndarray, codes: np.ndarray, labels: int) -> None:
        self.spans, self.labels = spans, labels
        self.edge_below = np.cumsum(marked) - 1
        """For an edge of the spans' bins, the number of the last marked edge that is not above it."""
        self.width = int(self.edge_below[-1]) + 1
        self._cells = self.edge_below[spans.bins] + (1 + self.width * codes.astype(np.intp))[:, None]
        self._all = np.bincount(self._cells.ravel(), minlength=labels * self.width)
        self.whole = self._all.reshape(labels, -1).cumsum(1, dtype=np.int32)
        """(labels, edges): the rows before each marked edge. It may wrap round; its differences do not."""

    def branches(self, roots: np.ndarray) -> np.ndarray:
        """As `whole`, (roots, 2, labels, edges), for the two branches of roots that share a column."""
        spans, size = self.spans, len(self._all)
        start, stop, slot = spans.start[roots], spans.stop[roots], spans.slot[roots[0]]
        cuts = np.unique([start, stop])
        low, high = spans.edges[slot : slot + 2]
        stretch = np.searchsorted(cuts, np.arange(low, high), side="right")[spans.bins[:, slot] - low]
        # The stretch with the most rows is what the others leave, which suits sparse columns.
        largest = np.bincount(stretch).argmax()
        rows = np.flatnonzero(stretch != largest)
        cells = self._cells.take(rows, axis=0)
        cells += (size * stretch[rows])[:, None]
        counts = np.bincount(cells.ravel(), minlength=size * (len(cuts) + 1)).reshape(-1, size)
        counts[largest] = self._all - counts.sum(0)
        below = counts[:-1].astype(np.int32)
        for before, after in zip(below, below[1:], strict=False):  # far quicker than a cumsum down the rows
            after += before
        holds = below[np.searchsorted(cuts, stop)] - below[np.searchsorted(cuts, start)]
        branches = np.empty((len(roots), 2, self.labels, self.width), np.int32)
        np.cumsum(holds.reshape(len(roots), self.labels, -1), axis=2, dtype=np.int32, out=branches[:, 0])
        np.subtract(self.whole, branches[:, 0], out=branches[:, 1])
        return branches

    def totals(self, before: np.ndarray) -> np.ndarray:
        """The rows of each label, from counts like `whole`: every row is in one bin of the first column."""
        return before[..., self.edge_below[self.spans.edges[1]]]
