"""Streaming a class of any size through reducers, in fixed memory."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from occamjax.certificate import Certificate
from occamjax.engine.census import Census, Tally
from occamjax.engine.problem import Problem
from occamjax.hypotheses.frontier import Entry, Front
from occamjax.kernels.tiling import Tiling
from occamjax.rules import Rule

_LISTING_WORK = 2**12  # what handing one rule to the host's reducers costs, in the unit of `Space.work`


class Frontier:
    """The rules that no other beats on all of `errors`, `bits` and `n`, fewest errors first."""

    def __init__(self, problem: Problem, entries: Sequence[Entry]) -> None:
        self._problem, self._entries = problem, entries
        self.errors = np.array([entry.errors for entry in entries], np.int64)
        self.bits = np.array([entry.bits for entry in entries], np.float64)
        self.n = problem.sample.rows - np.array([entry.pointed for entry in entries], np.int64)

    def __len__(self) -> int:
        return len(self._entries)

    def __getitem__(self, index: int) -> Rule:
        return self._problem.rule(self._entries[operator.index(index)].key)

    def bounds(self, delta: float = 0.05, method: str = "binomial") -> np.ndarray:
        confidence = self._problem.confidence(delta, method)
        return confidence.bounds(self.errors, self.bits, confidence.rows - self.n)

    def __repr__(self) -> str:
        return f"<Frontier of {len(self)} rules>"


class Scan:
    """What is kept of a whole class: enough to certify at any delta and method with no recount."""

    def __init__(self, problem: Problem, kept: Sequence[Entry], top: int, census: Census | None) -> None:
        self._problem, self._kept, self._top = problem, kept, top
        self.census = census
        """None unless it was asked for."""
        front = Front()
        front.merge(list(kept))
        self.frontier = Frontier(problem, front.entries)

    @cached_property
    def size(self) -> int:
        """How many rules the scan covers."""
        return sum(branch.space.size for branch in self._problem.branches)

    def certify(self, delta: float = 0.05, method: str = "binomial") -> Certificate:
        """The rule with the lowest bound in the whole class."""
        return self._problem.certify(self._kept, self._problem.confidence(delta, method), optimal=True)

    def best(self, delta: float = 0.05, method: str = "binomial") -> list[Certificate]:
        """The `top` rules with the lowest bounds, best first. Their bounds all hold at once."""
        confidence = self._problem.confidence(delta, method)
        ranked = confidence.rank(self._kept)[: self._top] if self._kept else []
        return [
            self._problem.certificate(bound, entry, confidence, bound == ranked[0][0])
            for bound, entry in ranked
        ]

    def __repr__(self) -> str:
        return f"<Scan of {self._problem.hypotheses}, with {len(self.frontier)} rules on its frontier>"


def scan_problem(
    problem: Problem,
    tiling: Tiling,
    *,
    top: int,
    tally: Tally | None,
    max_work: float,
    report: Callable[[float], None],
) -> Scan:
    """The frontier alone lets a class prune; the best `top` rules and a census need every rule counted."""
    every = top > 1 or tally is not None
    for branch in problem.branches:
        work = max(branch.space.work, branch.space.size * _LISTING_WORK) if every else branch.space.work
        mend = "leave out top and census" if every else "use certify, which may stop early"
        branch.refuse_above(work, max_work, "scan in reasonable time", f"{mend}, or raise max_work")
    kept = []
    for branch in problem.branches:
        front = Front(top)
        jobs = branch.space.tiles(tiling) if every else branch.space.contenders(front, tiling)
        for job in range(jobs.count):
            tile = jobs.run(job)
            front.add(tile)
            if tally is not None:
                tally.add(tile, branch.surcharge)
            report((branch.number + (job + 1) / jobs.count) / len(problem.branches))
        kept += map(branch.lift, front.entries)
    return Scan(problem, kept, top, tally.census() if tally else None)
