"""If at least so many of these hold, one label, else another."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from occamjax.data import documents
from occamjax.data.layout import Layout
from occamjax.data.table import Table
from occamjax.rules.literal import Literal
from occamjax.rules.rule import Rule, label_field
from occamjax.rules.text import show_value


@dataclass(frozen=True, repr=False)
class Vote(Rule, form="vote"):
    voters: tuple[Literal, ...]
    least: int
    then: Any
    otherwise: Any

    @property
    def literals(self) -> tuple[Literal, ...]:
        return self.voters

    @property
    def labels(self) -> tuple[Any, ...]:
        return self.then, self.otherwise

    def decide(self, table: Table, codes: Mapping[Any, int]) -> np.ndarray:
        votes = np.zeros(table.rows, np.int32)
        for literal in self.voters:
            votes += literal.holds(table)
        return np.where(votes >= self.least, np.uint8(codes[self.then]), np.uint8(codes[self.otherwise]))

    def __str__(self) -> str:
        voters = ", ".join(map(str, self.voters))
        condition = voters if len(self.voters) == self.least == 1 else f"at least {self.least} of ({voters})"
        return f"if {condition} then {show_value(self.then)} else {show_value(self.otherwise)}"

    def fields(self) -> dict[str, Any]:
        return {
            "literals": [literal.to_json() for literal in self.voters],
            "at_least": self.least,
            "then": documents.to_json(self.then),
            "else": documents.to_json(self.otherwise),
        }

    @classmethod
    def from_fields(cls, document: dict[str, Any], layout: Layout) -> Rule:
        voters = tuple(
            Literal.from_json(entry, layout) for entry in documents.field(document, "literals", list)
        )
        least = documents.whole_field(document, "at_least", 1, len(voters))
        return cls(
            voters, least, label_field(document, "then", layout), label_field(document, "else", layout)
        )
