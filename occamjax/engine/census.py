"""How many rules have each error count, code length and number of free rows."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

import numpy as np

from occamjax.hypotheses.prior import add_up
from occamjax.hypotheses.protocol import Tile

MAX_CELLS = 2**22


@dataclass(frozen=True, eq=False)
class Census:
    """`count[i]` rules make `errors[i]` errors, cost `bits[i]` and leave `n[i]` rows free."""

    errors: np.ndarray
    bits: np.ndarray
    n: np.ndarray
    count: np.ndarray

    def __len__(self) -> int:
        return len(self.count)


class Tally:
    """Builds a census. With a `step`, code lengths are rounded up to its multiples."""

    def __init__(self, rows: int, step: float | None) -> None:
        self.rows, self.step = rows, step
        self.cells: Counter[tuple[int, float, int]] = Counter()
        """By (errors, bits, pointed)."""

    def add(self, tile: Tile, surcharge: float) -> None:
        bits = add_up(tile.bits, surcharge)
        prices, group = price_groups(
            np.ceil(bits / self.step) * self.step if self.step else bits, tile.pointed
        )
        cells = (group * (self.rows + 1) + tile.errors).ravel()
        if len(prices) * self.rows < 4 * cells.size:
            tally = np.bincount(cells)
            found = np.flatnonzero(tally)
            counts = tally[found]
        else:
            found, counts = np.unique(cells, return_counts=True)
        group, errors = np.divmod(found, self.rows + 1)
        names = zip(
            errors.tolist(), prices.real[group].tolist(), prices.imag[group].astype(int).tolist(), strict=True
        )
        self.cells.update(dict(zip(names, counts.tolist(), strict=True)))
        if len(self.cells) > MAX_CELLS:
            raise ValueError(
                f"the census has more than {MAX_CELLS:,} cells; pass census=1.0 to round up to whole bits"
            )

    def census(self) -> Census:
        cells = sorted(self.cells)
        errors, pointed = (np.array([cell[part] for cell in cells], np.int64) for part in (0, 2))
        counts = np.array([self.cells[cell] for cell in cells], np.int64)
        return Census(errors, np.array([cell[1] for cell in cells]), self.rows - pointed, counts)


def price_groups(bits: np.ndarray | float, pointed: np.ndarray | int) -> tuple[np.ndarray, np.ndarray]:
    """The distinct values of `bits + 1j * pointed`, and which of them each rule has."""
    bits, pointed = np.asarray(bits), np.asarray(pointed)
    if bits.size and np.ptp(bits) == 0 and np.ptp(pointed) == 0:
        return np.array([bits.flat[0] + 1j * pointed.flat[0]]), np.zeros((), np.intp)
    return np.unique(bits + 1j * pointed, return_inverse=True)
