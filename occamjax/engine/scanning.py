"""Streaming a class of any size through reducers, in fixed memory."""

from __future__ import annotations

import operator
import os
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import cached_property

import numpy as np

from occamjax.certificate import Certificate
from occamjax.engine.census import Census, Tally
from occamjax.engine.checkpoint import Checkpoint, uninterrupted
from occamjax.engine.problem import Branch, Problem
from occamjax.hypotheses.frontier import Entry, Front
from occamjax.hypotheses.protocol import Tile
from occamjax.kernels.tiling import Tiling
from occamjax.rules import Rule

SAVE_SECONDS = 5.0
_SAVE_SHARE = 0.05  # of the time, at most, goes to saving a large state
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
    checkpoint: str | os.PathLike[str] | None = None,
) -> Scan:
    """The frontier alone lets a class prune; the best `top` rules and a census need every rule counted."""
    every = top > 1 or tally is not None
    for branch in problem.branches:
        work = max(branch.space.work, branch.space.size * _LISTING_WORK) if every else branch.space.work
        mends = ["leave out top and census"] * every + [
            "use certify, which may stop early"
        ] * branch.space.explores
        branch.refuse_above(
            work, max_work, "scan in reasonable time", ", or ".join([*mends, "raise max_work"])
        )
    position = _Position(problem, tiling.tile, top, tally, checkpoint)
    tiling = replace(tiling, tile=position.tile)
    try:
        for branch in problem.branches[position.branch :]:
            front = position.front
            jobs = branch.space.tiles(tiling) if every else branch.space.contenders(front, tiling)
            for job in position.begin(jobs.count):
                position.add(jobs.run(job), branch)
                report((branch.number + (job + 1) / jobs.count) / len(problem.branches))
            position.finish(branch)
    except KeyboardInterrupt:
        if checkpoint is None:
            raise
        position.save()
        raise KeyboardInterrupt(f"the scan is saved in {checkpoint}; run it again to resume") from None
    position.save()
    return Scan(problem, position.kept, top, tally.census() if tally else None)


class _Position:
    """How far a scan has come, and what it has kept. With a path, it starts from there and saves there."""

    def __init__(
        self, problem: Problem, tile: int, top: int, tally: Tally | None, path: str | os.PathLike[str] | None
    ) -> None:
        self.tile, self.tally = tile, tally
        self.branch = self.job = self.jobs = 0
        self.front = Front(top)
        self.kept: list[Entry] = []
        """The rules of the branches that are done."""
        self._checkpoint, self._due = None, 0.0
        self._whole: Callable[[], AbstractContextManager] = nullcontext if path is None else uninterrupted
        if path is not None:
            run = {
                "data": problem.sample.fingerprint,
                "columns or labels": problem.sample.layout.to_json(),
                "seed": problem.sample.seed,
                "class": problem.hypotheses.to_json(),
                "top": top,
                "census": tally and [tally.step],
            }
            self._checkpoint = Checkpoint(path, run)
            self._resume(self._checkpoint)

    def begin(self, jobs: int) -> range:
        """The jobs of this branch that are still to do."""
        if self._checkpoint and self.job and jobs != self.jobs:
            raise self._checkpoint.refusal("is from a version of occamjax that cuts the work differently")
        self.jobs = jobs
        return range(self.job, jobs)

    def add(self, tile: Tile, branch: Branch) -> None:
        with self._whole():
            self.front.add(tile)
            if self.tally is not None:
                self.tally.add(tile, branch.surcharge)
            self.job += 1
        if time.monotonic() >= self._due:
            self.save()

    def finish(self, branch: Branch) -> None:
        with self._whole():
            self.kept += map(branch.lift, self.front.entries)
            self.branch, self.job, self.front = self.branch + 1, 0, Front(self.front.depth)

    def save(self) -> None:
        if self._checkpoint is None:
            return
        start = time.monotonic()
        self._checkpoint.save(
            {
                "tile": self.tile,  # the jobs depend on it, though not on the devices
                "position": [self.branch, self.job, self.jobs],
                "kept": _listed(self.kept),
                "front": _listed(self.front.entries),
                "census": list(self.tally.cells.items()) if self.tally else [],
            }
        )
        self._due = start + max(SAVE_SECONDS, (time.monotonic() - start) / _SAVE_SHARE)

    def _resume(self, checkpoint: Checkpoint) -> None:
        if (state := checkpoint.load()) is None:
            self.save()  # a path that cannot be written is better found now
            return
        self.tile, (self.branch, self.job, self.jobs) = state["tile"], state["position"]
        self.kept = _entries(state["kept"])
        self.front.merge(_entries(state["front"]))
        if self.tally is not None:
            self.tally.cells.update({tuple(cell): count for cell, count in state["census"]})


def _listed(entries: Sequence[Entry]) -> list[list]:
    """A large truth table's key has more digits than Python writes in decimal."""
    return [
        [int(errors), float(bits), int(pointed), [int(part) if part < 2**53 else hex(part) for part in key]]
        for errors, bits, pointed, key in entries
    ]


def _entries(listed: list[list]) -> list[Entry]:
    return [
        Entry(errors, bits, pointed, tuple(int(part, 16) if isinstance(part, str) else part for part in key))
        for errors, bits, pointed, key in listed
    ]
