"""A rule with its guarantee, and their JSON."""

from __future__ import annotations

import dataclasses
import decimal
import html
import math
import os
import textwrap
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from occamjax import storage
from occamjax.bounds import check_confidence
from occamjax.data.documents import field, whole_field
from occamjax.data.labels import label_array
from occamjax.data.layout import Layout
from occamjax.data.table import MAX_ROWS, as_table
from occamjax.hypotheses import Hypotheses
from occamjax.hypotheses.prior import bits_of
from occamjax.hypotheses.protocol import Charge
from occamjax.rules import Rule

FORMAT = "occamjax certificate"
VERSION = 1

_MOST_CHARGES_SHOWN = 12
_ASSUMPTIONS = (
    "The rows are independent draws from the distribution that the rule will meet.",
    "The columns, their kinds, the labels, the class and its prior, delta and the seed were chosen "
    "without looking at these rows.",
)


class ClassBest(NamedTuple):
    """The best rule that was found in one class of a union, the choice of the class included."""

    name: str
    bound: float
    errors: int
    bits: float


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Certificate:
    """With probability at least `1 - delta` over the sample, `rule` has a true error rate of at most `bound`.

    `bound == upper_bound(errors, n, bits=bits, delta=delta, method=method)`.
    """

    rule: Rule
    bound: float
    errors: int
    """Mistakes on all the rows."""
    n: int
    """The rows, less one for each literal that points at a row."""
    bits: float
    delta: float
    method: str
    optimal: bool
    """True only when no rule of the class has a lower bound, and that is proven."""
    hypotheses: Hypotheses
    seed: int
    pointed_rows: tuple[int, ...]
    """For each pointed literal, the row of X, counting from 0, that supplied its value."""
    fingerprint: str
    layout: Layout
    branch: int = 0
    """Which class of a union the rule is from."""
    classes: tuple[ClassBest, ...] = ()
    source: dict[str, Any] = dataclasses.field(default_factory=dict)
    """How the command line read the file."""

    @property
    def rows(self) -> int:
        return self.layout.rows

    @property
    def breakdown(self) -> list[tuple[str, float]]:
        """Where the bits went."""
        return [(charge.what, bits_of(charge.weight) + charge.bits) for charge in self.charges()]

    def charges(self) -> list[Charge]:
        """The rule's exact code word, worked out afresh from the rule and the class."""
        branches = self.hypotheses.branches()
        if self.branch >= len(branches):
            raise ValueError(
                f"the rule is said to be from class {self.branch}, but there are {len(branches)}"
            )
        weight, chosen = branches[self.branch]
        return [Charge("choice of class", weight)] * (weight != 1) + chosen.charges(self.rule, self.layout)

    def predict(self, X: Any) -> np.ndarray:
        """A label for each row of X. A data frame's columns are found by name, an array's by position."""
        codes = self.layout.label_codes
        table = self.layout.match(as_table(X, self.rows))
        return label_array(self.layout.labels)[self.rule.decide(table, codes)]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write JSON. If anything fails, a file already at `path` is left as it was."""
        storage.write_json(path, self.to_json())

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Certificate:
        """Read a saved certificate. That runs no code and proves nothing: see `verify`."""
        document = storage.read_document(path, "certificate")
        try:
            return cls.from_json(document)
        except (ValueError, OverflowError) as error:
            raise ValueError(f"cannot load the certificate {path}: {error}") from None

    def to_json(self) -> dict[str, Any]:
        plain = (
            "bound",
            "errors",
            "n",
            "bits",
            "delta",
            "method",
            "optimal",
            "seed",
            "fingerprint",
            "branch",
            "source",
        )
        return {
            "format": FORMAT,
            "version": VERSION,
            **{name: getattr(self, name) for name in plain},
            "rule": self.rule.to_json(),
            "pointed_rows": list(self.pointed_rows),
            "hypotheses": self.hypotheses.to_json(),
            "classes": [best._asdict() for best in self.classes],
            **self.layout.to_json(),
        }

    @classmethod
    def from_json(cls, document: dict[str, Any]) -> Certificate:
        if document.get("format") != FORMAT:
            raise ValueError(f"its 'format' is not {FORMAT!r}")
        if (version := field(document, "version", int)) != VERSION:
            raise ValueError(f"it has version {version}, and this occamjax reads version {VERSION}")
        delta, method = _real(document, "delta"), field(document, "method", str)
        check_confidence(delta, method)
        layout = Layout.from_json(document)
        return cls(
            rule=Rule.from_json(field(document, "rule"), layout),
            bound=_real(document, "bound"),
            errors=whole_field(document, "errors", 0, MAX_ROWS),
            n=whole_field(document, "n", -MAX_ROWS, MAX_ROWS),
            bits=_real(document, "bits"),
            delta=delta,
            method=method,
            optimal=field(document, "optimal", bool),
            hypotheses=Hypotheses.from_json(field(document, "hypotheses")),
            seed=whole_field(document, "seed", 0, 2**64 - 1),
            pointed_rows=tuple(field(document, "pointed_rows", list)),
            fingerprint=field(document, "fingerprint", str),
            layout=layout,
            branch=whole_field(document, "branch", 0, 2**20),
            classes=tuple(
                ClassBest(
                    field(best, "name", str),
                    _real(best, "bound"),
                    field(best, "errors", int),
                    _real(best, "bits"),
                )
                for best in field(document, "classes", list)
            ),
            source=field(document, "source", dict),
        )

    def _sections(self) -> list[tuple[str, list[str]]]:
        confidence = decimal.Context(prec=12, rounding=decimal.ROUND_FLOOR).subtract(
            1, decimal.Decimal(repr(self.delta))
        )
        pointed = (
            f" ({self.rows - self.n} named by the rule, so n = {self.n:,})" if self.n < self.rows else ""
        )
        breakdown = self.breakdown
        if len(breakdown) > _MOST_CHARGES_SHOWN:
            rest = breakdown[_MOST_CHARGES_SHOWN - 1 :]
            breakdown[_MOST_CHARGES_SHOWN - 1 :] = [
                (f"{len(rest)} more literals", sum(bits for _, bits in rest))
            ]
        chosen = self.hypotheses.branches()[self.branch][1]
        proof = "proven the lowest bound in" if self.optimal else "not proven the lowest bound in"
        guarantee = (
            f"true error rate <= {show_bound(self.bound)} with probability >= {confidence} ({self.method})"
        )
        return [
            ("Rule", str(self.rule).split("\n")),
            ("Bound", [guarantee]),
            (
                "Sample",
                [f"{self.errors:,} errors ({self.errors / self.rows:.4f}) in {self.rows:,} rows{pointed}"],
            ),
            ("Bits", [f"{self.bits:.2f} in all", *(f"{bits:7.2f}  {what}" for what, bits in breakdown)]),
            (
                "Search",
                [f"{proof} {'the union of' if self.classes else chosen}", *map(_show_class, self.classes)],
            ),
            (
                "Assumes",
                [line for text in (*_ASSUMPTIONS, *chosen.assumptions) for line in textwrap.wrap(text, 80)],
            ),
        ]

    def __str__(self) -> str:
        return "\n".join(
            f"{'' if number else title:9}{line}"
            for title, lines in self._sections()
            for number, line in enumerate(lines)
        )

    __repr__ = __str__

    def _repr_html_(self) -> str:
        cell = 'style="text-align:left;vertical-align:top"'
        rows = (
            f'<tr><th {cell}>{title}</th><td {cell}><pre style="margin:0;background:none">'
            + html.escape("\n".join(lines))
            + "</pre></td></tr>"
            for title, lines in self._sections()
        )
        return f'<table class="tex2jax_ignore mathjax_ignore">{"".join(rows)}</table>'


def show_bound(bound: float) -> str:
    """Four significant digits, rounded up, so that what is printed is a bound too."""
    return format(
        decimal.Context(prec=4, rounding=decimal.ROUND_CEILING).create_decimal_from_float(bound), "g"
    )


def _show_class(best: ClassBest) -> str:
    name = best.name if best.name.isprintable() else repr(best.name)
    return f"  {name}: {show_bound(best.bound)} ({best.errors:,} errors, {best.bits:.1f} bits)"


def _real(document: Any, key: str) -> float:
    value = float(field(document, key, float, int))
    if not 0 <= value < math.inf:
        raise ValueError(f"the field {key!r} must be finite and at least 0; got {value}")
    return value
