"""The code that truth tables, parities and votes share: a size, a subset of the inputs, then a form.

An *input* is a literal that the layout alone fixes. A *form* is a rule with its inputs left out. Kraft: the
sizes' weights sum to at most 1; a subset of k inputs has the product of their weights, over the sum of that
product over all subsets of k; and the forms of one size weigh the same.
"""

from __future__ import annotations

import math
from abc import abstractmethod
from collections import Counter
from collections.abc import Iterable
from fractions import Fraction
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from occamjax.data.cuts import EQUALS, Cuts
from occamjax.data.layout import Layout
from occamjax.data.sample import Sample
from occamjax.data.table import listing
from occamjax.hypotheses.literals import Columns, Literals
from occamjax.hypotheses.prior import Prior, Weights, bits_of, check_count
from occamjax.hypotheses.protocol import Charge, Hypotheses, Space
from occamjax.rules import Constant, Literal, Rule


class InputHypotheses(Hypotheses):
    most_inputs: ClassVar[int]
    shrink = "lower max_inputs, declare fewer thresholds, or give columns weight 0"

    def __init__(
        self,
        max_inputs: int,
        *,
        column_weights: Weights = None,
        size_weights: Weights = None,
        uniform: bool = False,
    ) -> None:
        self.max_inputs = check_count("max_inputs", max_inputs, 0, self.most_inputs)
        self.prior = Prior.of(self.max_inputs, column_weights, size_weights, uniform)

    @abstractmethod
    def forms(self, size: int, labels: int) -> int:
        """How many forms have `size` inputs, from 1 up."""

    @abstractmethod
    def check(self, rule: Rule) -> None:
        """Raise ValueError unless a rule that is not constant has one of the forms."""

    def options(self) -> dict[str, Any]:
        return {"max_inputs": self.max_inputs, **self.prior.options()}

    def charges(self, rule: Rule, layout: Layout) -> list[Charge]:
        code, size = InputCode(self, layout), len(rule.literals)
        if size not in code.sizes:
            raise ValueError(f"the code of {self} has no word for a rule with {size} inputs")
        if not isinstance(rule, Constant):
            self.check(rule)
        inputs = {~literal if literal.negated else literal for literal in rule.literals}
        if len(inputs) < size:
            raise ValueError("the rule reads one input twice")
        for literal in inputs:
            if literal.position not in code.weights or literal not in inputs_of(layout, literal.position):
                raise ValueError(f"'{literal}' is not an input of {self}")
        if self.prior.uniform:
            return [Charge("one rule of the class", Fraction(1, code.count(layout.label_count)))]
        product = math.prod(code.weights[literal.position] for literal in inputs)
        return [
            Charge("size", code.sizes[size]),
            *[Charge("choice of inputs", product / code.subset_totals[size])] * (size > 0),
            Charge("form and labels", Fraction(1, code.forms(size, layout.label_count))),
        ]


class InputCode:
    """A class's weights on one layout."""

    def __init__(self, hypotheses: InputHypotheses, layout: Layout) -> None:
        self.hypotheses, self.layout, prior = hypotheses, layout, hypotheses.prior
        columns = {place: weight for place, weight in enumerate(prior.column_weights(layout)) if weight}
        self.counts = {position: len(layout.columns[position].values or [1]) for position in columns}
        """The inputs of each column that is not excluded."""
        self.inputs = sum(self.counts.values())
        shares = {
            position: Fraction(1) if prior.uniform else weight / self.counts[position]
            for position, weight in columns.items()
        }
        heaviest = max(shares.values(), default=Fraction(1))
        self.weights = {position: share / heaviest for position, share in shares.items()}
        """The weight of one input of each such column. Only their ratios matter, so equal weights are 1."""
        possible = prior.sizes[: self.inputs + 1]
        total = 1 if prior.given_sizes.given else sum(possible)
        self.sizes = {size: weight / total for size, weight in enumerate(possible) if weight}

    def forms(self, size: int, labels: int) -> int:
        return self.hypotheses.forms(size, labels) if size else labels

    def count(self, labels: int) -> int:
        """The size of the class. With one label it has only the constant."""
        sizes = (size for size in self.sizes if labels > 1 or not size)
        return sum(self.forms(size, labels) * math.comb(self.inputs, size) for size in sizes)

    @cached_property
    def subset_totals(self) -> list[Fraction]:
        """The elementary symmetric polynomials of the weights: the coefficients of prod(1 + weight * t)."""
        scale = math.lcm(*(weight.denominator for weight in self.weights.values()))
        repeats: Counter[int] = Counter()
        for position, weight in self.weights.items():
            repeats[int(weight * scale)] += self.counts[position]
        largest = max(self.sizes, default=0)
        totals = [1] + [0] * largest
        for whole, count in repeats.items():
            factor = [math.comb(count, taken) * whole**taken for taken in range(min(count, largest) + 1)]
            totals = [
                sum(term * totals[size - taken] for taken, term in enumerate(factor[: size + 1]))
                for size in range(largest + 1)
            ]
        return [Fraction(total, scale**size) for size, total in enumerate(totals)]

    @cached_property
    def overheads(self) -> np.ndarray:
        """For each size, a rule's bits less those of its inputs' weights; infinite for an excluded size."""
        labels = self.layout.label_count
        overheads = np.full(max(self.sizes, default=0) + 1, np.inf)
        if self.hypotheses.prior.uniform:
            overheads[:] = bits_of(Fraction(1, self.count(labels)))
        else:
            for size, weight in self.sizes.items():
                overheads[size] = bits_of(weight / self.subset_totals[size] / self.forms(size, labels))
        return overheads


def inputs_of(layout: Layout, position: int) -> list[Literal]:
    """A column's inputs, in the order of its cuts."""
    name, column = layout.names[position], layout.columns[position]
    if column.values:
        operator = "==" if column.kind == "categorical" else "<="
        return [Literal(name, position, column.kind, operator, value) for value in column.values]
    if column.kind == "numeric":
        return [Literal(name, position, "numeric", "==", 1)]
    return [Literal(name, position, "boolean", "true")] if column.kind == "boolean" else []


class _InputColumns(Columns):
    """An undeclared number is read as a bit, so nothing is pointed."""

    def cuts(self, position: int) -> Cuts:
        if not self.sample.layout.is_pointed(position):
            return super().cuts(position)
        ones, one = self.sample.table.column(position).equals(1), np.ones(1, np.intp)
        return Cuts(ones.view(np.uint8), 3, one, one, np.array([EQUALS]), np.zeros(1, np.intp))

    def literal(self, position: int, place: int) -> Literal:
        return inputs_of(self.sample.layout, position)[place]


class InputSpace(Space):
    """`inputs` are cheapest first. The constants have the keys (0, label)."""

    def __init__(self, hypotheses: InputHypotheses, sample: Sample) -> None:
        super().__init__(sample)
        self.code = code = InputCode(hypotheses, sample.layout)
        self.labels = len(sample.layout.labels)
        self.sizes = [size for size in code.sizes if size and self.labels > 1]
        columns = (sample.table.column(j) for j in code.counts if sample.layout.is_pointed(j))
        if others := [column.name for column in columns if not column.holds_bits()]:
            raise ValueError(
                f"{hypotheses.name} reads bits, but finds values other than 0 and 1 in {listing(others)}. "
                "For each such column, declare its thresholds or levels in a schema, or give it weight 0"
            )
        counts = list(code.counts.values())
        column = np.repeat(np.array(list(code.counts), np.intp), counts)
        place = np.arange(code.inputs) - np.searchsorted(column, column)
        bits = np.repeat(np.array([bits_of(weight) for weight in code.weights.values()]), counts)
        listed = Literals(
            _InputColumns(sample, hypotheses.prior), column, place, bits, np.zeros(code.inputs, np.int32)
        )
        self.inputs = listed.take(np.argsort(bits, kind="stable"))

    @property
    def size(self) -> int:
        return self.code.count(self.labels)

    def column_order(self, subset: Iterable[int]) -> list[int]:
        """How to arrange a subset of the inputs so that it reads as the table does."""
        chosen = list(subset)
        return np.lexsort((self.inputs.place[chosen], self.inputs.column[chosen])).tolist()
