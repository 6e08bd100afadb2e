"""What the exact searches share: each finds the contenders among the trees on a block of root literals."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from occamjax.hypotheses.frontier import unbeaten
from occamjax.hypotheses.protocol import Key, Screen
from occamjax.hypotheses.trees.subtrees import Subtrees
from occamjax.kernels.tiling import Tiling

NANOSECOND = 400
"""About how many predictions the kernel makes in one: the rate at which the host's time counts as work."""
JOB_WORK = 2**39

Found = tuple[Key, int, float, int]
"""A tree's key, errors, bits and pointed rows."""


@dataclass(frozen=True, eq=False)
class Brief:
    """The trees that a job is to find."""

    screen: Screen
    overheads: np.ndarray
    """By size; infinite for a size that is not this job's."""
    tiling: Tiling

    def overhead(self, size: np.ndarray) -> np.ndarray:
        return np.append(self.overheads, np.inf).take(size, mode="clip")

    def admits(
        self, size: np.ndarray, errors: np.ndarray, bits: np.ndarray, pointed: np.ndarray
    ) -> np.ndarray:
        """As a screen does, but from the bits of the literals alone."""
        return self.screen.admits(errors, self.overhead(size) + bits, pointed)

    def best_of(self, trees: Subtrees, baseline: int) -> list[Found]:
        """The unbeaten among whole trees, whose errors are `baseline` less their gain."""
        trees = trees.take(np.flatnonzero(np.isfinite(self.overhead(trees.size))))
        trees = trees._replace(cell=trees.size).in_key_order()
        errors, bits = baseline - trees.gain, self.overhead(trees.size) + trees.bits
        return [
            ((int(trees.size[i]), *trees.preorder(i)), int(errors[i]), float(bits[i]), int(trees.pointed[i]))
            for i in unbeaten(errors, bits, trees.pointed)
        ]


class Search(Protocol):
    @property
    def work(self) -> int:
        """Of all the blocks, once."""

    def blocks(self) -> Sequence[np.ndarray]:
        """Its roots in key order, a job's worth at a time."""

    def stumps(self, brief: Brief) -> list[Found]:
        """The contenders with one split."""

    def trees(self, roots: np.ndarray, brief: Brief) -> list[Found]:
        """The contenders with more splits, on one block of roots."""


def in_blocks(count: int, step: int) -> list[np.ndarray]:
    """The numbers below `count`, `step` at a time, or one at a time if that is 0."""
    step = max(step, 1)
    return [np.arange(start, min(start + step, count)) for start in range(0, count, step)]
