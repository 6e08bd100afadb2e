"""Trees on one sample.

A key is (size, *preorder). A leaf is its label's code, a split is the number of labels plus its literal's
index, and the branch on which the literal holds comes first.
"""

from __future__ import annotations

import copy
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from occamjax.data.sample import Sample
from occamjax.data.table import BitTable
from occamjax.hypotheses.goal import Goal
from occamjax.hypotheses.literals import Literals
from occamjax.hypotheses.protocol import Jobs, Key, Screen, Space, Tile
from occamjax.hypotheses.sized import SizedHypotheses, constant_jobs
from occamjax.hypotheses.trees.exact import JOB_WORK, Brief, Found, Search
from occamjax.hypotheses.trees.forms import forms_to_depth
from occamjax.hypotheses.trees.growth import grow
from occamjax.hypotheses.trees.intervals import Intervals
from occamjax.hypotheses.trees.listing import Listing
from occamjax.hypotheses.trees.recursion import Recursion
from occamjax.hypotheses.trees.triples import MAX_LABELS, MAX_TABLE, Triples
from occamjax.kernels.tiling import Tiling
from occamjax.rules import Constant, Rule, Split


class TreeSpace(Space):
    explores = True

    def __init__(self, trees: SizedHypotheses, max_depth: int, sample: Sample) -> None:
        super().__init__(sample)
        self.max_depth = max_depth
        self.literals = Literals.of(sample, trees.prior)
        self._sizes_may_tie = trees.prior.uniform or bool(trees.prior.given_sizes.given)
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
        if not any(self.sizes):
            return self.sample.rows
        work = self._search.work
        return work * len(self.sizes) if self._sizes_may_tie and work > JOB_WORK else work

    def rule(self, key: Key) -> Rule:
        def read(nodes: Iterator[int]) -> Rule:
            node = next(nodes)
            if node < self.labels:
                return Constant(self.sample.layout.labels[node])
            return Split(self.literals[node - self.labels], read(nodes), read(nodes))

        return read(iter(key[1:]))

    def tiles(self, tiling: Tiling) -> Jobs:
        listing = Listing(self.literals, self.max_depth, self.overheads)
        trees = (listing.jobs(size) for size in self.sizes if size)
        return Jobs.chain([constant_jobs(self.sample, self.overheads[0]), *trees])

    def contenders(self, screen: Screen, tiling: Tiling) -> Jobs:
        if not any(self.sizes):
            return constant_jobs(self.sample, self.overheads[0])
        search, blocks = self._search, self._search.blocks()
        passes = self._passes(blocks)

        def brief(sizes: list[int]) -> Brief:
            overheads = np.full_like(self.overheads, np.inf)
            overheads[sizes] = self.overheads[sizes]
            return Brief(screen, overheads, tiling)

        def run(job: int) -> Tile:
            found: list[Found] = []
            if not job and 0 in self.sizes:
                label = int(self.sample.label_counts.argmax())
                errors = self.sample.rows - int(self.sample.label_counts[label])
                found.append(((0, label), errors, float(self.overheads[0]), 0))
            if not job and 1 in self.sizes:
                found += search.stumps(brief([1]))
            if passes:
                sweep, block = divmod(job, len(blocks))
                found += search.trees(blocks[block], brief(passes[sweep]))
            return Tile.of(found)

        return Jobs(max(1, len(passes) * len(blocks)), run)

    def explore(self, goal: Goal, tiling: Tiling) -> bool:
        """Shallow trees exactly on the cheapest literals, then the anytime search, then a try at a proof."""
        goal.run(constant_jobs(self.sample, self.overheads[0]))
        for depth in range(1, min(self.max_depth, 3) + 1):
            affordable, count = None, 16
            while (part := self._narrowed(count, depth, 2**depth - 1)).work <= goal.budget / 8:
                affordable, count = part, 2 * count
                if len(part.literals) == len(self.literals):
                    break
            if affordable:
                goal.run(affordable.contenders(goal, tiling))
        grow(self, goal, tiling)
        # What costs more than a tree without errors may cost need not be searched.
        bits, sizes = self.literals.bits, np.array([size for size in self.sizes if size])
        spare = goal.most_bits - self.overheads[sizes] - sizes * bits[0]
        count = int(np.searchsorted(bits, bits[0] + spare.max(), side="right"))
        rest = self._narrowed(count, self.max_depth, int(sizes[spare >= 0].max(initial=0)))
        if proven := rest.work <= goal.budget / 2:
            goal.run(rest.contenders(goal, tiling))
        return proven

    def _narrowed(self, literals: int, depth: int, largest: int) -> TreeSpace:
        """Its trees within these limits on the cheapest literals, under the same keys and bits."""
        part = copy.copy(self)
        for cached in ("size", "_search"):
            vars(part).pop(cached, None)
        part.literals = self.literals.take(np.arange(min(literals, len(self.literals))))
        part.max_depth, part.sizes = depth, [size for size in self.sizes if size <= largest]
        return part

    @cached_property
    def _search(self) -> Search:
        """The exact search that takes the least work."""
        depth = min(self.max_depth, self.sizes[-1])
        recursion = Recursion(self.literals, depth, self.sizes[-1])
        if depth <= 2 and not isinstance(self.sample.table, BitTable):
            searches: list[Search] = [recursion, Intervals(self.literals, depth)]
            return min(searches, key=lambda search: search.work)
        if depth == 3 and self.labels <= MAX_LABELS and self.labels * recursion.count**2 <= MAX_TABLE:
            return Triples(recursion)
        return recursion

    def _passes(self, blocks: Sequence[np.ndarray]) -> list[list[int]]:
        """The sizes above 1 that each pass over the roots finds.

        A screen refuses a tie with an earlier job, and the smaller tree should win it. So under the priors
        that can give two sizes the same bits, several blocks of roots are gone through once for each size.
        """
        sizes = [size for size in self.sizes if size > 1]
        return (
            [sizes] if sizes and (len(blocks) == 1 or not self._sizes_may_tie) else [[size] for size in sizes]
        )
