"""Which groups of rules are worth opening, when the device reports only each group's fewest errors."""

from __future__ import annotations

import numpy as np

from occamjax.hypotheses.protocol import Screen


def hopeful(screen: Screen, floors: np.ndarray, cheapest: np.ndarray, dearest: np.ndarray) -> np.ndarray:
    """The positions, ascending, of the groups that may hold a contender. No rule points at a row.

    Some rule of group i makes `floors[i]` errors and none makes fewer. Its rules' bits lie from
    `cheapest[i]` to `dearest[i]`, and are infinite for rules that are excluded.
    """
    places = np.flatnonzero(np.isfinite(cheapest) & screen.admits(floors, cheapest, 0))
    floors, cheapest, dearest = floors[places], cheapest[places], dearest[places]
    # The screen knows only earlier jobs, so the groups are also held against each other.
    order = np.argsort(floors)
    rivals = np.append(np.inf, np.minimum.accumulate(dearest[order]))
    return places[cheapest < rivals[np.searchsorted(floors[order], floors)]]
