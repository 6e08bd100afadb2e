"""The class of decision trees, and its code."""

from __future__ import annotations

from typing import Any

from occamjax.data.sample import Sample
from occamjax.hypotheses.prior import Prior, Weights, check_count
from occamjax.hypotheses.protocol import Space
from occamjax.hypotheses.sized import SizedHypotheses
from occamjax.hypotheses.trees.forms import forms_of_any_depth, forms_to_depth
from occamjax.hypotheses.trees.space import TreeSpace
from occamjax.rules import Constant, Rule, Split

MAX_DEPTH = 64
MAX_SPLITS = 511
_COUNTED_DEPTH = 8  # under a deeper limit, the code keeps words for forms that are too deep


class Trees(SizedHypotheses, name="Trees"):
    """Decision trees of depth at most `max_depth`, and the constant rules. A tree's size is its splits.

    `max_depth=None` allows any depth, up to 64. No tree has more than 511 splits. Two sibling leaves have
    different labels. A literal is never negated, since swapping its branches gives that rule.
    """

    shrink = "lower max_depth, declare a few thresholds in a schema, or give columns weight 0"

    def __init__(
        self,
        max_depth: int | None,
        *,
        column_weights: Weights = None,
        size_weights: Weights = None,
        uniform: bool = False,
    ) -> None:
        self.max_depth = None if max_depth is None else check_count("max_depth", max_depth, 0, MAX_DEPTH)
        self._depth = MAX_DEPTH if self.max_depth is None else self.max_depth
        self._largest = min(2**self._depth - 1, MAX_SPLITS)
        self.prior = Prior.of(self._largest, column_weights, size_weights, uniform)

    def options(self) -> dict[str, Any]:
        return {"max_depth": self.max_depth, **super().options()}

    def forms(self, size: int, labels: int) -> int:
        if self._depth > _COUNTED_DEPTH:
            return forms_of_any_depth(labels, self._largest)[size]
        return forms_to_depth(labels, self._largest, self._depth)[size]

    def check(self, rule: Rule) -> None:
        waiting = [(rule, 0)]
        while waiting:
            node, depth = waiting.pop()
            if isinstance(node, Constant):
                continue
            if not isinstance(node, Split):
                raise ValueError("the rule is not a tree")
            if depth == self._depth:
                raise ValueError(f"the tree is deeper than {self._depth}, too deep for {self}")
            if node.literal.negated:
                raise ValueError("a tree's literals are never negated")
            if isinstance(node.then, Constant) and node.then == node.otherwise:
                raise ValueError("the tree has two sibling leaves with one label")
            waiting += [(node.then, depth + 1), (node.otherwise, depth + 1)]

    def bind(self, sample: Sample) -> Space:
        return TreeSpace(self, self._depth, sample)
