"""If an odd number of a subset of the inputs hold, one label; else another."""

from __future__ import annotations

from occamjax.data.sample import Sample
from occamjax.hypotheses.inputs import InputHypotheses, InputSpace
from occamjax.hypotheses.parity_counting import Product, Transform
from occamjax.hypotheses.protocol import Jobs, Key, Screen, Space
from occamjax.hypotheses.sized import constant_jobs, label_pairs
from occamjax.kernels.tiling import Tiling
from occamjax.rules import Constant, Parity, Rule


class Parities(InputHypotheses, name="Parities"):
    """The rules "if the XOR of these inputs holds, one label, else another", on up to `max_inputs` inputs.

    An input is a boolean or 0/1 column, or a declared threshold or level. None is negated: swapping the
    labels gives that rule.
    """

    most_inputs = 1024

    def forms(self, size: int, labels: int) -> int:
        return labels * (labels - 1)

    def check(self, rule: Rule) -> None:
        if not isinstance(rule, Parity) or not rule.inputs or rule.then == rule.otherwise:
            raise ValueError("the rule is not a parity with two labels")

    def bind(self, sample: Sample) -> Space:
        return _ParitySpace(self, sample)


class _ParitySpace(InputSpace):
    """A key is what the way of counting calls a subset, and then a pair of labels."""

    def __init__(self, parities: Parities, sample: Sample) -> None:
        super().__init__(parities, sample)
        ways: list[Product | Transform] = [Product(self), Transform(self)]
        self.counting = min(ways, key=lambda way: way.work)

    @property
    def work(self) -> int:
        return self.counting.work

    def rule(self, key: Key) -> Rule:
        labels = self.sample.layout.labels
        if not key[0]:
            return Constant(labels[key[1]])
        subset = self.counting.subset(key[:-1])
        then, otherwise = (labels[side[key[-1]]] for side in label_pairs(self.labels))
        inputs = tuple(self.inputs[subset[place]] for place in self.column_order(subset))
        return Parity(inputs, then, otherwise)

    def tiles(self, tiling: Tiling) -> Jobs:
        return self._jobs(None, tiling)

    def contenders(self, screen: Screen, tiling: Tiling) -> Jobs:
        return self._jobs(screen, tiling)

    def _jobs(self, screen: Screen | None, tiling: Tiling) -> Jobs:
        constants = constant_jobs(self.sample, self.code.overheads[0])
        return Jobs.chain([constants, self.counting.jobs(screen, tiling)])
