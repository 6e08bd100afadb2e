"""The rules that no other beats on errors, bits and pointed rows. Every bound rises with all three."""

from __future__ import annotations

import heapq
from typing import NamedTuple

import numpy as np

from occamjax.hypotheses.protocol import Key, Tile

_BATCH = 2**14


class Entry(NamedTuple):
    """In this order, so that sorting puts a rule after all that beat it, and the first key wins a tie."""

    errors: int
    bits: float
    pointed: int
    key: Key


class Front:
    """Keeps the rules that fewer than `depth` others beat: under any bound, the best `depth` are there.

    What it keeps does not depend on how the rules were cut into tiles. It is a `Screen`.
    """

    def __init__(self, depth: int = 1) -> None:
        self.depth = depth
        self.entries: list[Entry] = []
        self._stairs: dict[int, tuple[np.ndarray, np.ndarray]] = {}

    def admits(self, errors: np.ndarray, bits: np.ndarray | float, pointed: np.ndarray | int) -> np.ndarray:
        return bits < self._ceiling(errors, pointed)

    def add(self, tile: Tile) -> None:
        """Take in a tile whose keys all come after those seen so far."""
        places = np.flatnonzero(self.admits(tile.errors, tile.bits, tile.pointed))
        if not places.size:
            return
        where = np.unravel_index(places, tile.errors.shape)
        errors, bits, pointed = (
            np.broadcast_to(part, tile.errors.shape)[where] for part in (tile.errors, tile.bits, tile.pointed)
        )
        kept = unbeaten(errors, bits, pointed) if self.depth == 1 else self._few_beat(errors, bits, pointed)
        parts = (errors[kept].tolist(), bits[kept].tolist(), pointed[kept].tolist(), tile.keys(places[kept]))
        self.merge(list(map(Entry, *parts)))

    def merge(self, entries: list[Entry]) -> None:
        """Take in rules in any order."""
        kept = []
        cheapest: dict[int, list[float]] = {entry.pointed: [] for entry in (*self.entries, *entries)}
        for entry in sorted({*self.entries, *entries}):
            heap = cheapest[entry.pointed]  # minus the `depth` fewest bits so far, with no more pointed rows
            if len(heap) < self.depth or entry.bits < -heap[0]:
                kept.append(entry)
                for pointed, other in cheapest.items():
                    if pointed >= entry.pointed:
                        (heapq.heappush if len(other) < self.depth else heapq.heappushpop)(other, -entry.bits)
        self.entries, self._stairs = kept, {}

    def _few_beat(self, errors: np.ndarray, bits: np.ndarray, pointed: np.ndarray) -> np.ndarray:
        """The positions of the rules that fewer than `depth` of these beat."""
        local, waiting = Front(self.depth), np.lexsort((pointed, bits, errors))
        while waiting.size:
            batch, waiting = waiting[:_BATCH], waiting[_BATCH:]
            parts = (part[batch].tolist() for part in (errors, bits, pointed))
            local.merge(list(map(Entry, *parts, zip(batch.tolist()))))
            waiting = waiting[local.admits(errors[waiting], bits[waiting], pointed[waiting])]
        return np.array([entry.key[0] for entry in local.entries])

    def _ceiling(self, errors: np.ndarray, pointed: np.ndarray | int) -> np.ndarray:
        """The bits at which a rule is beaten `depth` times."""
        low, high = (int(np.min(pointed)), int(np.max(pointed))) if np.size(pointed) else (0, 0)
        ceiling = self._step(errors, low)
        for count in range(low + 1, high + 1):
            ceiling = np.where(pointed >= count, self._step(errors, count), ceiling)
        return ceiling

    def _step(self, errors: np.ndarray, pointed: int) -> np.ndarray:
        if pointed not in self._stairs:
            rivals = [entry for entry in self.entries if entry.pointed <= pointed]
            heap, heights = [-np.inf] * self.depth, [np.inf]
            for rival in rivals:
                heapq.heappushpop(heap, -rival.bits)
                heights.append(-heap[0])
            self._stairs[pointed] = np.array([rival.errors for rival in rivals], np.int32), np.array(heights)
        edges, ceilings = self._stairs[pointed]
        return ceilings[np.searchsorted(edges, errors, side="right")]


def unbeaten(errors: np.ndarray, bits: np.ndarray, pointed: np.ndarray) -> np.ndarray:
    """The positions, ascending, of the rules that no other beats. Of equal rules the first is kept."""
    order = np.lexsort((pointed, bits, errors))
    bits, pointed = bits[order], pointed[order]
    kept = np.zeros(len(order), bool)
    for count in np.unique(pointed):
        before = np.minimum.accumulate(np.where(pointed <= count, bits, np.inf))
        kept |= (pointed == count) & (bits < np.append(np.inf, before[:-1]))
    return np.sort(order[kept])


def records(errors: np.ndarray, pointed: np.ndarray) -> np.ndarray:
    """Along a last axis on which bits never fall: where no earlier rule is as good. `pointed` is 0 or 1."""

    def below_all_before(values: np.ndarray) -> np.ndarray:
        result = np.ones(values.shape, bool)
        result[..., 1:] = values[..., 1:] < np.minimum.accumulate(values, axis=-1)[..., :-1]
        return result

    kept = below_all_before(errors)
    if pointed.any() and not pointed.all():
        kept |= (pointed == 0) & below_all_before(np.where(pointed, np.iinfo(errors.dtype).max, errors))
    return kept
