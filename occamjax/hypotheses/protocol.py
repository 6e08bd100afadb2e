"""What a hypothesis class is.

`Hypotheses` is what the user builds, before any data: a code, and the options that fix it. Bound to a
sample it gives a `Space`, which lists its rules under keys and counts their errors, a `Tile` at a time.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import accumulate
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol

import numpy as np

from occamjax.data.documents import field
from occamjax.data.layout import Layout
from occamjax.data.sample import Sample
from occamjax.kernels.tiling import Tiling
from occamjax.rules import Rule

if TYPE_CHECKING:
    from occamjax.hypotheses.goal import Goal

Key = tuple[int, ...]
"""Names a rule in its space. Rules are listed in the order of their keys, and the first wins a tie."""

_CLASSES: dict[tuple[str, int], type[Hypotheses]] = {}


class Charge(NamedTuple):
    """One part of a code word: a choice with prior `weight * 2 ** -bits`, stated exactly."""

    what: str
    weight: Fraction
    bits: float = 0.0


@dataclass(frozen=True, eq=False)
class Tile:
    """Counted rules, in key order when `errors` is flattened. `bits` and `pointed` broadcast against it."""

    errors: np.ndarray
    """Of any signed type that holds the number of rows: widen them before multiplying."""
    bits: np.ndarray | float
    pointed: np.ndarray | int
    """How many of the rule's literals point at a row."""
    keys: Callable[[np.ndarray], list[Key]]
    """From flat positions to keys. It is called for few positions, so it may be slow."""

    @classmethod
    def of(cls, rules: Sequence[tuple[Key, int, float, int]]) -> Tile:
        """From (key, errors, bits, pointed), in any order."""
        rules = sorted(rules)
        errors, pointed = (np.array([rule[part] for rule in rules], np.int64) for part in (1, 3))
        bits = np.array([rule[2] for rule in rules], np.float64)
        return cls(errors, bits, pointed, lambda places: [rules[place][0] for place in places])


@dataclass(frozen=True)
class Jobs:
    """`run(0)`, ..., `run(count - 1)` give tiles in key order. A job needs no other job to have run."""

    count: int
    run: Callable[[int], Tile]

    @classmethod
    def chain(cls, parts: Sequence[Jobs]) -> Jobs:
        starts = [0, *accumulate(part.count for part in parts)]

        def run(job: int) -> Tile:
            part = bisect_right(starts, job) - 1
            return parts[part].run(job - starts[part])

        return cls(starts[-1], run)


class Screen(Protocol):
    """Says which rules are still of interest, given those that earlier jobs found."""

    def admits(self, errors: np.ndarray, bits: np.ndarray | float, pointed: np.ndarray | int) -> np.ndarray:
        """Where such a rule could matter. What is refused stays refused with more of any of the three,
        so the lower limits of a whole group of rules can be tested. A tie with an earlier rule is refused.
        """


class Space(ABC):
    """A class on one sample. Building one is cheap, so that a hopeless class is refused at once."""

    explores: ClassVar[bool] = False
    """Whether it has `explore`, for when `contenders` would take too long."""

    def __init__(self, sample: Sample) -> None:
        self.sample = sample

    @property
    @abstractmethod
    def size(self) -> int:
        """How many rules it lists."""

    @property
    def work(self) -> int:
        """About how many predictions of the popcount kernel would take as long as `contenders`."""
        return self.size * self.sample.rows

    @abstractmethod
    def rule(self, key: Key) -> Rule: ...

    @abstractmethod
    def tiles(self, tiling: Tiling) -> Jobs:
        """Every rule, once."""

    def contenders(self, screen: Screen, tiling: Tiling) -> Jobs:
        """Every rule that `screen` admits and no other rule beats, and as few others as is convenient."""
        return self.tiles(tiling)

    def explore(self, goal: Goal, tiling: Tiling) -> bool:
        """Offer `goal` good rules within its budget, and say whether the best is proven to be among them."""
        raise NotImplementedError(f"{type(self).__name__} has only its exact search")

    def predictions(self, keys: Sequence[Key]) -> np.ndarray:
        """The label codes (rules, rows) that these rules give."""
        codes = self.sample.layout.label_codes
        return np.array([self.rule(key).decide(self.sample.table, codes) for key in keys])


class Hypotheses(ABC):
    """A class of rules with a prefix code, fixed before the sample is seen."""

    code_version: ClassVar[int]
    """A changed code is a new subclass with a new version; the old one stays, to verify old certificates."""
    name: ClassVar[str]
    shrink: ClassVar[str] = "use a smaller class"
    """The advice when the class is too large."""
    assumptions: ClassVar[tuple[str, ...]] = ()
    """What a certificate must assume beyond the usual."""

    def __init_subclass__(cls, name: str | None = None, code_version: int = 1) -> None:
        if name:
            cls.name, cls.code_version, _CLASSES[name, code_version] = name, code_version, cls

    @abstractmethod
    def bind(self, sample: Sample) -> Space: ...

    @abstractmethod
    def charges(self, rule: Rule, layout: Layout) -> list[Charge]:
        """The rule's code word, from the rule alone and with no rounding: what `verify` relies on.

        Raises ValueError if the rule is not in the class. Over all rules, the products of the weights
        sum to at most 1.
        """

    @abstractmethod
    def options(self) -> dict[str, Any]:
        """The constructor's arguments, as JSON."""

    @classmethod
    def from_options(cls, options: dict[str, Any]) -> Hypotheses:
        return cls(**options)

    def branches(self) -> list[tuple[Fraction, Hypotheses]]:
        """The classes that it is a union of, each with its weight."""
        return [(Fraction(1), self)]

    def to_json(self) -> dict[str, Any]:
        return {"class": self.name, "code_version": self.code_version, "options": self.options()}

    @staticmethod
    def newest() -> dict[str, type[Hypotheses]]:
        """Each class's newest code, by name."""
        return {name: made for (name, _), made in sorted(_CLASSES.items())}

    @staticmethod
    def from_json(document: Any) -> Hypotheses:
        name, version = field(document, "class", str), field(document, "code_version", int)
        if (name, version) not in _CLASSES:
            raise ValueError(
                f"this occamjax does not know version {version} of the code of {name!r}; upgrade it"
            )
        try:
            return _CLASSES[name, version].from_options(field(document, "options", dict))
        except TypeError as error:
            raise ValueError(f"the options of {name} are wrong: {error}") from None

    def __repr__(self) -> str:
        shown = (f"{name}={value!r}" for name, value in self.options().items())
        return f"{self.name}({', '.join(shown)})"
