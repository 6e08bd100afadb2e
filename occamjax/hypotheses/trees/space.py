"""Trees on one sample.

A key is (size, *preorder). A leaf is its label's code, a split is the number of labels plus its literal's
index, and the branch on which the literal holds comes first.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from occamjax.data.sample import Sample
from occamjax.hypotheses.goal import Goal
from occamjax.hypotheses.literals import Literals
from occamjax.hypotheses.protocol import Jobs, Key, Space
from occamjax.hypotheses.sized import SizedHypotheses
from occamjax.hypotheses.trees.forms import forms_to_depth
from occamjax.kernels.tiling import Tiling
from occamjax.rules import Constant, Rule, Split


class TreeSpace(Space):
    explores = True

    def __init__(self, trees: SizedHypotheses, max_depth: int, sample: Sample) -> None:
        super().__init__(sample)
        self.max_depth = max_depth
        self.literals = Literals.of(sample, trees.prior)
        self.overheads = trees.overheads(sample.layout)
        self.labels = len(sample.layout.labels)
        allowed = np.flatnonzero(np.isfinite(self.overheads)).tolist()
        self.sizes: list[int] = [size for size in allowed if not size or (self.labels > 1 and self.literals)]

    @cached_property
    def size(self) -> int:
        forms = forms_to_depth(self.labels, max(self.sizes, default=0), self.max_depth)
        return sum(forms[size] * len(self.literals) ** size for size in self.sizes)

    @property
    def work(self) -> int:
        return len(self.literals) ** self.max_depth * self.sample.rows

    def rule(self, key: Key) -> Rule:
        def read(nodes: Iterator[int]) -> Rule:
            node = next(nodes)
            if node < self.labels:
                return Constant(self.sample.layout.labels[node])
            return Split(self.literals[node - self.labels], read(nodes), read(nodes))

        return read(iter(key[1:]))

    def tiles(self, tiling: Tiling) -> Jobs:
        raise NotImplementedError

    def explore(self, goal: Goal, tiling: Tiling) -> bool:
        from occamjax.hypotheses.trees.growth import grow

        return grow(self, goal, tiling)
