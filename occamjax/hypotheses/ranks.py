"""Subsets by their rank, so that a job can start anywhere in a list too long to hold."""

from __future__ import annotations

import math
from functools import lru_cache

import numpy as np


def subsets_by_largest(ranks: np.ndarray, items: int, size: int) -> np.ndarray:
    """Subsets (ranks, size), each ascending, of the list by largest item, then next largest, and so on.

    So the subsets of the first m items come first: this is the combinatorial number system.
    """
    subsets = np.empty((len(ranks), size), np.intp)
    for place in reversed(range(size)):
        binomials = _binomials(items, place + 1)
        subsets[:, place] = np.searchsorted(binomials, ranks, side="right") - 1
        ranks = ranks - binomials[subsets[:, place]]
    return subsets


def subsets_by_prefix(ranks: np.ndarray, items: int, size: int) -> np.ndarray:
    """As `subsets_by_largest`, of the list that `Subsets` follows: by all but the last item, then by it."""
    if size == 1:
        return ranks[:, None]
    lasts = items - 1 - np.arange(items)
    starts = np.append(0, np.cumsum(_binomials(items, size - 2) * lasts))
    second = np.searchsorted(starts, ranks, side="right") - 1
    rest, last = np.divmod(ranks - starts[second], lasts[second])
    return np.column_stack([subsets_by_largest(rest, items, size - 2), second, second + 1 + last])


@lru_cache(maxsize=64)
def _binomials(items: int, size: int) -> np.ndarray:
    return np.array([min(math.comb(count, size), 2**62) for count in range(items)], np.int64)
