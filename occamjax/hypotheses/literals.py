"""A sample's literals with their bits, cheapest first: what stumps, conjunctions and trees are built from."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from occamjax.data.cuts import AT_MOST, EQUALS, OPERATORS, Cuts, cut
from occamjax.data.packed import PackedRows
from occamjax.data.sample import Sample
from occamjax.data.table import BitTable
from occamjax.hypotheses.literal_code import BOOLEAN_BITS, cut_bits
from occamjax.hypotheses.prior import Prior, bits_of
from occamjax.kernels.packing import unpack
from occamjax.rules import Literal

_BLOCK = 2**22  # truth values unpacked at a time


class Columns:
    """A sample's columns under a prior. `bits[j]` names column j; it is infinite for an excluded one."""

    def __init__(self, sample: Sample, prior: Prior) -> None:
        self.sample, self.uniform = sample, prior.uniform
        weights = prior.column_weights(sample.layout)
        if prior.columns.given:
            self.bits = np.array([bits_of(weight) for weight in weights])
        else:
            self.bits = np.full(len(weights), 0.0 if prior.uniform or not weights else bits_of(weights[0]))
        self.used: list[int] = np.flatnonzero(np.isfinite(self.bits)).tolist()
        self._cuts: dict[int, Cuts] = {}

    def cuts(self, position: int) -> Cuts:
        if position not in self._cuts:
            self._cuts[position] = cut(self.sample, position)
        return self._cuts[position]

    def literal_bits(self, cuts: Cuts, position: int) -> np.ndarray:
        return self.bits[position] + cut_bits(cuts, self.sample.layout, position, self.uniform)

    def literal(self, position: int, place: int) -> Literal:
        """The literal at `place` in a column's cuts."""
        cuts, declared = self.cuts(position), self.sample.layout.columns[position]
        if self.sample.layout.is_pointed(position):
            return self.pointed_literal(position, int(cuts.pointer[place]))
        value = (
            declared.values[place] if declared.values and cuts.operator[place] in (AT_MOST, EQUALS) else None
        )
        return Literal(
            self.sample.layout.names[position],
            position,
            declared.kind,
            OPERATORS[cuts.operator[place]],
            value,
        )

    def pointed_literal(self, position: int, pointer: int) -> Literal:
        column = self.sample.table.column(position)
        value = column.value(self.sample.order[pointer - 1])
        operator = "missing" if value is None else "==" if column.kind == "categorical" else "<="
        return Literal(column.name, position, column.kind, operator, value, pointer)


@dataclass(frozen=True, eq=False)
class Literals:
    """Literal `i` is number `place[i]` of the cuts of column `column[i]`.

    They are in order of bits, then of place, then of column.
    """

    columns: Columns
    column: np.ndarray
    place: np.ndarray
    bits: np.ndarray
    pointed: np.ndarray
    """1 for a pointed literal, 0 for a declared one."""

    @classmethod
    def of(cls, sample: Sample, prior: Prior) -> Literals:
        columns = Columns(sample, prior)
        used = np.array(columns.used, np.intp)
        if isinstance(sample.table, BitTable) or not columns.used:
            column, place = used, np.zeros_like(used)
            bits = columns.bits[used] + (0.0 if prior.uniform else BOOLEAN_BITS)
            pointed = np.zeros(len(used), np.int32)
        else:
            cuts = [columns.cuts(position) for position in columns.used]
            column = np.repeat(used, [len(each) for each in cuts])
            place = np.concatenate([np.arange(len(each)) for each in cuts])
            bits = np.concatenate(
                [columns.literal_bits(*pair) for pair in zip(cuts, columns.used, strict=True)]
            )
            pointed = np.concatenate([each.pointer > 0 for each in cuts]).astype(np.int32)
        order = np.lexsort((column, place, bits))
        return cls(columns, column, place, bits, pointed).take(order[np.isfinite(bits[order])])

    def __len__(self) -> int:
        return len(self.column)

    def __getitem__(self, index: int) -> Literal:
        return self.columns.literal(int(self.column[index]), int(self.place[index]))

    def take(self, indices: np.ndarray) -> Literals:
        parts = {name: getattr(self, name)[indices] for name in ("column", "place", "bits", "pointed")}
        return replace(self, **parts)

    @cached_property
    def rows(self) -> PackedRows:
        return PackedRows(self.columns.sample)

    def truths(self, indices: np.ndarray) -> np.ndarray:
        """Where each of these literals holds, as booleans (literals, rows)."""
        sample = self.columns.sample
        if isinstance(sample.table, BitTable):
            return unpack(sample.table.words[self.column[indices]], sample.rows)
        truths = np.empty((len(indices), sample.rows), bool)
        for truth, position, place in zip(
            truths, self.column[indices].tolist(), self.place[indices], strict=True
        ):
            cuts = self.columns.cuts(position)
            low, high = int(cuts.low[place]), int(cuts.high[place])
            (np.equal if low == high else np.less_equal)(cuts.bins, high, out=truth)
        return truths

    def scores(self) -> np.ndarray:
        """The scores (labels, literals) where each holds: by histograms, so a long column is never packed."""
        sample = self.columns.sample
        if isinstance(sample.table, BitTable):
            return self.rows.scores(self.words)
        counts = np.empty((len(sample.label_counts), len(self)), np.int32)
        order = np.argsort(self.column, kind="stable")
        for own in np.split(order, np.flatnonzero(np.diff(self.column[order])) + 1):
            cuts = self.columns.cuts(int(self.column[own[0]]))
            counts[:, own] = cuts.label_counts(sample.codes, len(counts))[:, self.place[own]]
        return counts if self.rows.first is None else counts - counts[0]

    @cached_property
    def words(self) -> np.ndarray:
        """Every literal packed, (parts, literals, W)."""
        sample = self.columns.sample
        if isinstance(sample.table, BitTable) and self.rows.first is not None:
            return sample.table.words[self.column][None]
        words = np.empty((len(self.rows.everything), len(self), self.rows.width), np.uint32)
        step = max(1, _BLOCK // sample.rows)
        for start in range(0, len(self), step):
            block = np.arange(start, min(start + step, len(self)))
            words[:, start : start + step] = self.rows.pack(self.truths(block))
        return words
