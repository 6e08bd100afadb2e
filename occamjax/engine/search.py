"""Finding the one rule with the lowest bound: exactly where that is affordable, else within a budget."""

from __future__ import annotations

from collections.abc import Callable

from occamjax.certificate import Certificate
from occamjax.engine.problem import Branch, Problem
from occamjax.hypotheses.frontier import Entry
from occamjax.hypotheses.goal import BUDGET, Confidence, Goal
from occamjax.hypotheses.protocol import Space
from occamjax.kernels.tiling import Tiling

_EXACT = 4  # a proof is worth this many budgets
_TRIVIAL = 2**30  # work that is always done exactly; a space of constant rules alone never has more


def must_explore(space: Space, effort: float, max_work: float) -> bool:
    """Whether the space has an inexact search, and its exact one would take too long."""
    return space.explores and space.work > max(_TRIVIAL, min(_EXACT * effort * BUDGET, max_work))


def search_problem(
    problem: Problem,
    confidence: Confidence,
    tiling: Tiling,
    *,
    effort: float,
    max_work: float,
    report: Callable[[float], None],
) -> Certificate:
    for branch in problem.branches:
        if not branch.space.explores:
            branch.refuse_above(branch.space.work, max_work, "search in reasonable time", "raise max_work")
    candidates: list[Entry] = []
    proven = True
    for branch in problem.branches:

        def report_branch(done: float, branch: Branch = branch) -> None:
            report((branch.number + min(done, 1.0)) / len(problem.branches))

        goal = Goal(confidence, branch.surcharge, effort, report_branch)
        if must_explore(branch.space, effort, max_work):
            proven &= branch.space.explore(goal, tiling)
        else:
            jobs = branch.space.contenders(goal, tiling)
            for job in range(jobs.count):
                goal.add(jobs.run(job))
                report_branch((job + 1) / jobs.count)
        report_branch(1.0)
        candidates += map(branch.lift, goal.front.entries)
    return problem.certify(candidates, confidence, optimal=proven)
