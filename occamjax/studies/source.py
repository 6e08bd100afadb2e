"""What a source of samples is: a distribution under which every rule's true risk is known."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from occamjax.data.sample import Sample
from occamjax.data.table import MAX_ROWS
from occamjax.hypotheses.prior import check_count
from occamjax.rules import Rule

MAX_SEED = 2**63 - 1
_DRAWS = 0x6F6363  # keeps the stream that draws rows apart from the shuffle of the same seed


class Source(ABC):
    name: str
    labels: tuple[Any, ...]
    schema: Any = None

    @abstractmethod
    def draw(self, rows: int, seed: int = 0) -> tuple[Any, np.ndarray]:
        """A sample (X, y). The same seed gives the same sample, and with more rows it extends it."""

    @abstractmethod
    def risk(self, rule: Rule) -> float:
        """The probability that the rule errs on a fresh row."""

    @abstractmethod
    def to_json(self) -> dict[str, Any]:
        """All that decides its samples."""

    def sample(self, rows: int, seed: int) -> Sample:
        # The rows come in random order already, so every sample can take the same shuffle.
        return Sample.of(*self.draw(rows, seed), schema=self.schema, labels=self.labels)

    def __repr__(self) -> str:
        return self.name


def stream(rows: int, seed: int) -> np.random.PCG64:
    """The random bits of one sample. NumPy freezes this stream, so a sweep can be resumed after an upgrade."""
    check_count("rows", rows, 1, MAX_ROWS)
    return np.random.PCG64([_DRAWS, check_count("seed", seed, 0, MAX_SEED)])


def check_name(name: Any, default: str) -> str:
    if name is not None and not (isinstance(name, str) and name and name.isprintable()):
        raise ValueError(f"name must be printable text; got {name!r}")
    return name or default
