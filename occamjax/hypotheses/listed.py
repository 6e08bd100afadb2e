"""The code of a list of the user's own hypotheses: each has the bits that the user gave it.

Kraft: equal bits are `log2(size)`, and other bits are checked when they are given. A certificate keeps only
the chosen entry and its bits, so a class that was loaded from one has no list, and takes those bits as read.
"""

from __future__ import annotations

import hashlib
import math
import numbers
from collections.abc import Iterable, Sequence
from fractions import Fraction
from typing import Any

import jax.numpy as jnp
import numpy as np

from occamjax.codes.kraft import checked_lengths
from occamjax.data.documents import field, whole_field
from occamjax.hypotheses.prior import bits_of
from occamjax.hypotheses.protocol import Charge, Hypotheses, Key, Tile

MAX_SIZE = 2**62


class ListedHypotheses(Hypotheses):
    size: int
    uniform: bool
    _bits: np.ndarray | None = None
    _saved: dict[str, Any] | None = None
    """The options, in a class that was loaded and so has nothing else."""

    def _take_bits(self, bits: Any) -> None:
        self.uniform = bits is None
        if bits is not None:
            if np.shape(bits) != (self.size,):
                raise ValueError(
                    f"bits must hold one length for each of the {self.size:,} hypotheses; "
                    f"got shape {np.shape(bits)}"
                )
            self._bits = checked_lengths(bits)
            if np.isinf(self._bits).all():
                raise ValueError("bits excludes every hypothesis; give one a finite length")

    def lengths(self, start: int, stop: int) -> np.ndarray | float:
        """The bits of entries `start` to `stop - 1`, or of each if they are equal; infinite if excluded."""
        return bits_of(Fraction(1, self.size)) if self._bits is None else self._bits[start:stop]

    def length(self, index: int) -> float:
        return float(np.min(self.lengths(index, index + 1)))

    @property
    def included(self) -> int:
        return self.size if self._bits is None else int(np.isfinite(self._bits).sum())

    def tile(self, start: int, errors: np.ndarray) -> Tile:
        """Entries from `start` on, less those that are excluded. An entry's key is (its index,)."""
        bits = self.lengths(start, start + len(errors))
        if np.isfinite(bits).all():
            return Tile(errors, bits, 0, lambda places: keys_of(start + places))
        kept = np.flatnonzero(np.isfinite(bits))
        return Tile(errors[kept], np.asarray(bits)[kept], 0, lambda places: keys_of(start + kept[places]))

    def entry_charges(self, index: int, bits: float) -> list[Charge]:
        if not 0 <= index < self.size:
            raise ValueError(f"{self} has no hypothesis {index}")
        if self.uniform:
            return [Charge("one of the list", Fraction(1, self.size))]
        bits = bits if self._saved else self.length(index)
        if not 0 <= bits < math.inf:
            raise ValueError(f"the code of {self} has no word for hypothesis {index}")
        return [Charge("the length given for it", Fraction(1), bits)]

    def refuse_if_loaded(self) -> None:
        if self._saved:
            raise ValueError(f"{self} was loaded from a certificate, which does not hold it; build it again")

    def contents(self) -> Iterable[Any]:
        """Buffers that differ between two lists of one size."""
        return [] if self._bits is None else [self._bits]

    def options(self) -> dict[str, Any]:
        if self._saved:
            return self._saved
        digest = hashlib.sha256()
        for part in self.contents():
            digest.update(part)
        return {"size": self.size, "uniform": self.uniform, "digest": digest.hexdigest()}

    @classmethod
    def from_options(cls, options: dict[str, Any]) -> Hypotheses:
        loaded = cls.__new__(cls)
        loaded.size, loaded.uniform = (
            whole_field(options, "size", 1, MAX_SIZE),
            field(options, "uniform", bool),
        )
        loaded._saved = options
        return loaded

    def __repr__(self) -> str:
        return f"{self.name}({self.size:,} hypotheses)"


def check_precision(labels: Sequence[Any], dtype: np.dtype, source: str) -> None:
    """A float stands for the label that rounds to it. That is refused where it could stand for another."""
    if not jnp.issubdtype(dtype, jnp.floating):
        return
    numeric = [label for label in labels if isinstance(label, numbers.Real)]
    with np.errstate(over="ignore"):
        rounded = np.array(numeric, np.float64).astype(dtype).astype(np.float64).tolist()
    for label, held in zip(numeric, rounded, strict=True):
        if held != label and (label % 1 == 0 or rounded.count(held) > 1):
            raise ValueError(
                f"{source} gives {dtype}, which cannot tell the label {label!r} from {held!r}; "
                "use a wider type"
            )


def keys_of(indices: np.ndarray) -> list[Key]:
    return list(zip(indices.tolist()))
