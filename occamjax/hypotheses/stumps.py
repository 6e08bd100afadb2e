"""One literal and two labels: every threshold and every level of every column."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from occamjax.data.cuts import cut
from occamjax.data.sample import Sample
from occamjax.hypotheses.frontier import records
from occamjax.hypotheses.literal_code import pointer_bits
from occamjax.hypotheses.literals import Columns
from occamjax.hypotheses.prior import Prior, Weights
from occamjax.hypotheses.protocol import Jobs, Key, Screen, Space, Tile
from occamjax.hypotheses.sized import SizedHypotheses, constant_jobs, label_pairs
from occamjax.kernels.tiling import Tiling
from occamjax.rules import Constant, Rule, Split

_COARSE = 2**11  # the first rows of the shuffle, whose values cut a long column into stretches


class Stumps(SizedHypotheses, name="Stumps"):
    """The rules "if this literal holds, one label, else another", and the constant rules."""

    def __init__(
        self, *, column_weights: Weights = None, size_weights: Weights = None, uniform: bool = False
    ) -> None:
        self.prior = Prior.of(1, column_weights, size_weights, uniform)

    def forms(self, size: int, labels: int) -> int:
        return labels * (labels - 1) if size else labels

    def check(self, rule: Rule) -> None:
        if not isinstance(rule, Split) or rule.literal.negated or len(set(rule.labels)) != 2:
            raise ValueError("the rule is not a stump")

    def bind(self, sample: Sample) -> Space:
        return _StumpSpace(self, sample)


class _StumpSpace(Space):
    """Keys are (1, column, pointer or place in the schema, label pair). One job counts one column."""

    def __init__(self, stumps: Stumps, sample: Sample) -> None:
        super().__init__(sample)
        self.columns = Columns(sample, stumps.prior)
        self.overheads = stumps.overheads(sample.layout)
        self.labels = len(sample.layout.labels)
        self.then, self.otherwise = label_pairs(self.labels)
        self.used = self.columns.used if np.isfinite(self.overheads[1]) and self.labels > 1 else []

    @cached_property
    def size(self) -> int:
        bits = (self.columns.literal_bits(cut(self.sample, position), position) for position in self.used)
        literals = sum(int(np.isfinite(each).sum()) for each in bits)
        return self.labels * bool(np.isfinite(self.overheads[0])) + literals * len(self.then)

    @property
    def work(self) -> int:
        return len(self.used) * self.sample.rows * 2**12

    def rule(self, key: Key) -> Rule:
        labels = self.sample.layout.labels
        if not key[0]:
            return Constant(labels[key[1]])
        _, position, name, pair = key
        find = (
            self.columns.pointed_literal if self.sample.layout.is_pointed(position) else self.columns.literal
        )
        return Split(
            find(position, name), Constant(labels[self.then[pair]]), Constant(labels[self.otherwise[pair]])
        )

    def tiles(self, tiling: Tiling) -> Jobs:
        def run(job: int) -> Tile:
            position = self.used[job]
            names, bits, counts = self._count(position)
            return self._tile(position, names, bits, counts)

        return Jobs.chain([constant_jobs(self.sample, self.overheads[0]), Jobs(len(self.used), run)])

    def contenders(self, screen: Screen, tiling: Tiling) -> Jobs:
        def run(job: int) -> Tile:
            position = self.used[job]
            column = self.sample.table.column(position)
            long = self.sample.layout.is_pointed(position) and len(column) > 16 * _COARSE
            if long and column.kind != "categorical" and not column.missing.any():
                names, bits, counts = self._count_promising(position, screen)
            else:
                names, bits, counts = self._count(position)
            # Within a column, bits never fall from one literal to the next, but for a declared "is missing".
            kept = records(self._fewest(counts, counts), np.zeros(1)) | (np.diff(bits, prepend=0) < 0)
            return self._tile(position, names[kept], bits[kept], counts[:, kept])

        return Jobs.chain([constant_jobs(self.sample, self.overheads[0]), Jobs(len(self.used), run)])

    def _count(self, position: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each literal's name in a key, its bits, and the rows of each label on which it holds."""
        cuts = cut(self.sample, position)
        bits = self.columns.literal_bits(cuts, position)
        names = cuts.pointer if self.sample.layout.is_pointed(position) else np.arange(len(cuts))
        coded = np.isfinite(bits)
        return names[coded], bits[coded], cuts.label_counts(self.sample.codes, self.labels)[:, coded]

    def _count_promising(self, position: int, screen: Screen) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """As `_count`, less thresholds that cannot win, with a plain sort in place of an argsort.

        The cheapest thresholds cut the column into stretches. Within a stretch each label's count lies
        between its counts at the two ends, which limits the errors of all the dearer thresholds there.
        """
        values, order = self.sample.table.column(position).values, self.sample.order
        by_label = [np.sort(values[rows]) for rows in self._label_rows]

        def below(thresholds: np.ndarray) -> np.ndarray:
            return np.array([np.searchsorted(each, thresholds, side="right") for each in by_label])

        def bits(pointers: np.ndarray) -> np.ndarray:
            within = (
                0.0 * pointers
                if self.columns.uniform
                else pointer_bits(pointers, self.sample.layout, position)
            )
            return self.columns.bits[position] + within

        edges = np.unique(values[order[:_COARSE]])
        counts = below(edges)
        ends = np.column_stack([np.zeros(self.labels, int), counts, [len(each) for each in by_label]])
        floors = self._fewest(ends[:, 1:], ends[:, :-1])
        promising = floors < self._fewest(counts, counts).min()
        promising &= screen.admits(floors, self.overheads[1] + bits(np.array(_COARSE)), 1)
        places = np.arange(_COARSE)
        if promising.any():
            first, last = np.flatnonzero(promising)[[0, -1]]
            inside = values > edges[first - 1] if first else np.ones(len(values), bool)
            if last < len(edges):
                inside &= values < edges[last]
            places = np.union1d(places, self._places[inside])
        thresholds, earliest = np.unique(values[order[places]], return_index=True)
        cheapest_first = np.argsort(earliest)
        pointers = places[earliest[cheapest_first]] + 1
        return pointers, bits(pointers), below(thresholds)[:, cheapest_first]

    @cached_property
    def _label_rows(self) -> list[np.ndarray]:
        return [np.flatnonzero(self.sample.codes == code) for code in range(self.labels)]

    @cached_property
    def _places(self) -> np.ndarray:
        """Where each row is in the shuffle."""
        places = np.empty(self.sample.rows, np.int32)
        places[self.sample.order] = np.arange(self.sample.rows, dtype=np.int32)
        return places

    def _fewest(self, most: np.ndarray, least: np.ndarray) -> np.ndarray:
        """The fewest errors of a stump whose literal holds on `least` to `most` rows of each label."""
        right_if_false = self.sample.label_counts[: self.labels, None] - least
        right = [most[then] + np.delete(right_if_false, then, axis=0).max(0) for then in range(self.labels)]
        return self.sample.rows - np.max(right, axis=0)

    def _tile(self, position: int, names: np.ndarray, bits: np.ndarray, counts: np.ndarray) -> Tile:
        right = counts[self.then] + self.sample.label_counts[self.otherwise, None] - counts[self.otherwise]

        def keys(places: np.ndarray) -> list[Key]:
            literals, pairs = np.divmod(places, len(self.then))
            return [(1, position, *key) for key in zip(names[literals].tolist(), pairs.tolist(), strict=True)]

        pointed = int(self.sample.layout.is_pointed(position))
        return Tile(self.sample.rows - right.T, (self.overheads[1] + bits)[:, None], pointed, keys)
