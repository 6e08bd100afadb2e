"""Every tree once, in key order, for the classes that are small enough to list."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from occamjax.hypotheses.literals import Literals
from occamjax.hypotheses.protocol import Jobs, Key, Tile
from occamjax.hypotheses.trees.exact import in_blocks

_TILE = 2**20  # trees
_HELD = 2**22  # words or truth values


@dataclass(frozen=True, eq=False)
class _Level:
    """All subtrees up to a depth, by preorder: the leaves, then each literal over each pair of `below`."""

    size: np.ndarray
    bits: np.ndarray
    pointed: np.ndarray
    below: _Level | None
    then: np.ndarray
    otherwise: np.ndarray

    def pairs(
        self, thens: np.ndarray, fits: Callable[[np.ndarray], np.ndarray]
    ) -> tuple[np.ndarray, np.ndarray]:
        """In order, the pairs of branches that start with one of `thens` and make a tree whose size fits."""
        parts = []
        for size in np.unique(self.size[thens]):
            mine, partners = thens[self.size[thens] == size], np.flatnonzero(fits(1 + size + self.size))
            parts.append(np.stack([np.repeat(mine, len(partners)), np.tile(partners, len(mine))]))
        pairs = np.concatenate(parts, axis=1)
        then, otherwise = pairs[:, np.argsort(pairs[0], kind="stable")]
        allowed = (then != otherwise) | (self.size[then] > 0)
        return then[allowed], otherwise[allowed]

    def over(self, part: str, roots: np.ndarray, then: np.ndarray, otherwise: np.ndarray) -> np.ndarray:
        """The size, bits or pointed rows (roots, pairs) of trees, from those of their roots."""
        values = getattr(self, part)
        return roots[:, None] + (values[then] + values[otherwise])


class Listing:
    def __init__(self, literals: Literals, depth: int, overheads: np.ndarray) -> None:
        self.literals, self.depth, self.overheads, self.rows = literals, depth, overheads, literals.rows
        self.labels = len(literals.columns.sample.layout.labels)

    def jobs(self, size: int) -> Jobs:
        """The trees with `size` splits: a job takes some roots, or one root and some of its branches."""
        depth = min(self.depth, size)
        level = self._level(depth - 1, size - 1)
        partners = np.bincount(level.size, minlength=size)[size - 1 - level.size]
        shares = (np.cumsum(partners) - partners) // max(_TILE, len(partners))
        thens = np.split(np.arange(len(partners)), np.flatnonzero(np.diff(shares)) + 1)
        step = min(
            _TILE // max(int(partners.sum()), len(partners)), _HELD // self.literals.columns.sample.rows
        )
        roots = in_blocks(len(self.literals), step)

        def run(job: int) -> Tile:
            block, share = divmod(job, len(thens))
            return self._tile(
                size, level, roots[block], *level.pairs(thens[share], lambda made: made == size)
            )

        return Jobs(len(roots) * len(thens), run)

    def _level(self, depth: int, largest: int) -> _Level:
        leaves = np.zeros(self.labels, np.int32)
        if not depth:
            return _Level(leaves, leaves, leaves, None, leaves[:0], leaves[:0])
        below = self._level(depth - 1, largest - 1)
        pairs = below.pairs(np.arange(len(below.size)), lambda made: made <= largest)
        roots = {
            "size": np.ones_like(self.literals.pointed),
            "bits": self.literals.bits,
            "pointed": self.literals.pointed,
        }
        size, bits, pointed = (
            np.append(leaves, below.over(part, own, *pairs)) for part, own in roots.items()
        )
        return _Level(size, bits, pointed, below, *pairs)

    def _tile(
        self, size: int, level: _Level, roots: np.ndarray, then: np.ndarray, otherwise: np.ndarray
    ) -> Tile:
        holds = self.rows.pack(self.literals.truths(roots))
        gains = self._gains(holds, level)[:, then]
        gains += self._gains(self.rows.everything[:, None] ^ holds, level)[:, otherwise]

        def keys(places: np.ndarray) -> list[Key]:
            return [
                (size, *self._split(int(roots[root]), level, int(then[pair]), int(otherwise[pair])))
                for root, pair in zip(*np.divmod(places, len(then)), strict=True)
            ]

        bits = level.over("bits", self.overheads[size] + self.literals.bits[roots], then, otherwise)
        pointed = level.over("pointed", self.literals.pointed[roots], then, otherwise)
        return Tile(self.rows.baseline - gains, bits, pointed, keys)

    def _gains(self, masks: np.ndarray, level: _Level) -> np.ndarray:
        """What each subtree gains (C, subtrees) on masks (parts, C, W)."""
        leaves, count = self.rows.scores(masks).T, len(self.literals)
        if level.below is None:
            return leaves
        splits = []
        for block in in_blocks(len(leaves) * count, _HELD // self.rows.everything.size):
            cells = masks[:, block // count]
            holds = cells & self.literals.words[:, block % count]
            then, otherwise = self._gains(holds, level.below), self._gains(cells ^ holds, level.below)
            splits.append(then[:, level.then] + otherwise[:, level.otherwise])
        return np.hstack([leaves, np.concatenate(splits).reshape(len(leaves), -1)])

    def _split(self, literal: int, level: _Level, then: int, otherwise: int) -> list[int]:
        return [self.labels + literal, *self._preorder(level, then), *self._preorder(level, otherwise)]

    def _preorder(self, level: _Level, place: int) -> list[int]:
        if level.below is None or place < self.labels:
            return [place]
        literal, pair = divmod(place - self.labels, len(level.then))
        return self._split(literal, level.below, int(level.then[pair]), int(level.otherwise[pair]))
