"""If all of a few literals hold, each perhaps negated, one label; else another."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from occamjax.data.sample import Sample
from occamjax.hypotheses.conjunction_search import Conditions, search_conjunctions
from occamjax.hypotheses.goal import Goal
from occamjax.hypotheses.literals import Literals
from occamjax.hypotheses.prior import Prior, Weights, check_count
from occamjax.hypotheses.protocol import Jobs, Key, Screen, Space, Tile
from occamjax.hypotheses.sized import SizedHypotheses, constant_jobs, label_pairs
from occamjax.hypotheses.subsets import Subsets, key_of, subset_of, subset_work
from occamjax.kernels.fused import fold
from occamjax.kernels.splits import split_gain
from occamjax.kernels.tiling import Tiling
from occamjax.rules import Conjunction, Constant, Rule

MAX_LITERALS = 64


class Conjunctions(SizedHypotheses, name="Conjunctions"):
    """The rules "if all of these hold, one label, else another", and the constant rules.

    A rule has up to `max_literals` different literals, each perhaps negated. A single literal is never
    negated: swapping the labels gives that rule.
    """

    unordered = True
    shrink = "lower max_literals, declare a few thresholds in a schema, or give columns weight 0"

    def __init__(
        self,
        max_literals: int,
        *,
        column_weights: Weights = None,
        size_weights: Weights = None,
        uniform: bool = False,
    ) -> None:
        self.max_literals = check_count("max_literals", max_literals, 0, MAX_LITERALS)
        self.prior = Prior.of(self.max_literals, column_weights, size_weights, uniform)

    def options(self) -> dict[str, Any]:
        return {"max_literals": self.max_literals, **super().options()}

    def forms(self, size: int, labels: int) -> int:
        return _Variants(size, labels).count if size else labels

    def check(self, rule: Rule) -> None:
        if not isinstance(rule, Conjunction) or not rule.literals or rule.then == rule.otherwise:
            raise ValueError("the rule is not a conjunction with two labels")
        words = {(each.position, each.pointer or (each.operator, each.value)) for each in rule.literals}
        if len(words) < len(rule.literals):
            raise ValueError("the conjunction asks one literal twice")
        if len(rule.literals) == 1 and rule.literals[0].negated:
            raise ValueError("a conjunction of one literal is never negated")

    def bind(self, sample: Sample) -> Space:
        return _ConjunctionSpace(self, sample)


@dataclass(frozen=True)
class _Variants:
    """A variant is a cell (which literals are negated) and then a pair of labels."""

    size: int
    labels: int

    @property
    def cells(self) -> int:
        return 2**self.size if self.size > 1 else 1

    @property
    def count(self) -> int:
        return self.cells * self.labels * (self.labels - 1)

    def gains(self, xp: Any, scores: Any) -> Any:
        then, otherwise = label_pairs(self.labels)
        inside = scores[:, : self.cells]
        outside = fold(xp, xp.add, scores.swapaxes(0, 1))[:, None] - inside
        if self.labels == 2:  # the first label scores 0
            gains = xp.stack([outside[1], inside[1]], axis=1)
        else:
            gains = (inside[then] + outside[otherwise]).swapaxes(0, 1)
        return gains.reshape(self.count, *scores.shape[2:])

    def best_gain(self, xp: Any, scores: Any) -> Any:
        by_cell = scores.swapaxes(0, 1)
        total, inside = fold(xp, xp.add, by_cell), by_cell[: self.cells]
        if self.labels == 2:  # the first label scores 0
            margins = inside[:, 1]
            return xp.maximum(fold(xp, xp.maximum, margins), total[1] - fold(xp, xp.minimum, margins))
        return fold(xp, xp.maximum, split_gain(xp, inside.swapaxes(0, 1), (total - inside).swapaxes(0, 1)))

    def best_variant(self, scores: np.ndarray) -> int:
        return int(self.gains(np, scores).argmax())


class _ConjunctionSpace(Space):
    explores = True

    def __init__(self, conjunctions: Conjunctions, sample: Sample) -> None:
        super().__init__(sample)
        self.conjunctions = conjunctions
        self.literals = Literals.of(sample, conjunctions.prior)
        self.overheads = conjunctions.overheads(sample.layout)
        self.labels = len(sample.layout.labels)
        longest = min(conjunctions.max_literals, len(self.literals)) if self.labels > 1 else 0
        self.sizes = [size for size in range(1, longest + 1) if np.isfinite(self.overheads[size])]

    @property
    def size(self) -> int:
        return self.conjunctions.count(len(self.literals), self.labels)

    @property
    def work(self) -> int:
        return sum(self._work(len(self.literals), size) for size in self.sizes)

    def rule(self, key: Key) -> Rule:
        labels = self.sample.layout.labels
        if not key[0]:
            return Constant(labels[key[1]])
        subset, negated, then, otherwise = self._parts(key)
        literals = [
            ~self.literals[i] if no else self.literals[i] for i, no in zip(subset, negated, strict=True)
        ]
        literals.sort(key=lambda literal: literal.position)
        return Conjunction(tuple(literals), labels[then], labels[otherwise])

    def _parts(self, key: Key) -> tuple[list[int], list[int], int, int]:
        cell, pair = divmod(key[-1], self.labels * (self.labels - 1))
        then, other = divmod(pair, self.labels - 1)
        return (
            subset_of(key),
            [cell >> bit & 1 for bit in reversed(range(key[0]))],
            then,
            other + (other >= then),
        )

    def predictions(self, keys: Sequence[Key]) -> np.ndarray:
        result = np.empty((len(keys), self.sample.rows), np.uint8)
        for size in {key[0] for key in keys}:
            places = [place for place, key in enumerate(keys) if key[0] == size]
            if not size:
                result[places] = [[keys[place][1]] for place in places]
                continue
            parts = zip(*(self._parts(keys[place]) for place in places), strict=True)
            subsets, negated, then, otherwise = map(np.array, parts)
            used, inverse = np.unique(subsets, return_inverse=True)
            holds = (self.literals.truths(used)[inverse] != negated.astype(bool)[..., None]).all(1)
            result[places] = np.where(
                holds, then.astype(np.uint8)[:, None], otherwise.astype(np.uint8)[:, None]
            )
        return result

    def tiles(self, tiling: Tiling) -> Jobs:
        return self._jobs(tiling, Subsets.tiles)

    def contenders(self, screen: Screen, tiling: Tiling) -> Jobs:
        return self._jobs(tiling, lambda subsets: subsets.contenders(screen))

    def _jobs(self, tiling: Tiling, jobs: Callable[[Subsets], Jobs]) -> Jobs:
        subsets = (
            Subsets(self.literals, size, self.overheads[size], _Variants(size, self.labels), tiling)
            for size in self.sizes
        )
        return Jobs.chain([constant_jobs(self.sample, self.overheads[0]), *map(jobs, subsets)])

    def explore(self, goal: Goal, tiling: Tiling) -> bool:
        """A beam search, and then each size exactly, on as many of its cheapest literals as work allows."""

        def offer(conditions: Conditions, then: int, otherwise: int, errors: int) -> None:
            subset = [literal for literal, _ in conditions]
            cell = sum(negated << bit for bit, (_, negated) in enumerate(reversed(conditions)))
            if len(subset) == 1 and cell:
                cell, then, otherwise = 0, otherwise, then
            variant = (cell * self.labels + then) * (self.labels - 1) + otherwise - (otherwise > then)
            bits = self.overheads[len(subset)] + self.literals.bits[subset].sum()
            goal.add(Tile.of([(key_of(subset, variant), errors, bits, self.literals.pointed[subset].sum())]))

        goal.run(constant_jobs(self.sample, self.overheads[0]))
        search_conjunctions(self.literals, self.overheads, goal, offer)
        proven, bits = True, self.literals.bits
        for size in self.sizes:
            # A literal is of no use if, beside the cheapest others, it costs more than a faultless rule may.
            spare = goal.most_bits - self.overheads[size] - bits[: size - 1].sum()
            useful = int(np.searchsorted(bits, spare, side="right"))
            if useful < size:
                continue
            allowed = goal.budget / 2 ** (size + 2)
            count = (
                bisect_right(range(size, useful + 1), allowed, key=partial(self._work, size=size)) + size - 1
            )
            proven &= count == useful
            if count >= size and (proven or size <= 3):
                cheapest = self.literals.take(np.arange(count))
                subsets = Subsets(cheapest, size, self.overheads[size], _Variants(size, self.labels), tiling)
                goal.run(subsets.contenders(goal))
        return proven

    def _work(self, literals: int, size: int) -> int:
        return subset_work(literals, size, self.sample.rows, self.labels)
