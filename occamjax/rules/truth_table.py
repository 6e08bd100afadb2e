"""A label for each combination of a few literals."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from occamjax.data import documents
from occamjax.data.layout import Layout
from occamjax.data.table import Table
from occamjax.rules.literal import Literal
from occamjax.rules.rule import Rule, label_field
from occamjax.rules.text import show_value

_ACROSS = 4  # the inputs along a line of a long table


@dataclass(frozen=True, repr=False)
class TruthTable(Rule, form="truth table"):
    """`outputs[i]` is the label where the inputs spell i in binary, the first input the most significant."""

    inputs: tuple[Literal, ...]
    outputs: tuple[Any, ...]

    @property
    def literals(self) -> tuple[Literal, ...]:
        return self.inputs

    @property
    def labels(self) -> tuple[Any, ...]:
        return self.outputs

    def decide(self, table: Table, codes: Mapping[Any, int]) -> np.ndarray:
        cells = np.zeros(table.rows, np.intp)
        for literal in self.inputs:
            cells = 2 * cells + literal.holds(table)
        return np.array([codes[label] for label in self.outputs], np.uint8)[cells]

    def __str__(self) -> str:
        """A line for each cell; or, for a long table, a grid with the last inputs along the top."""
        across = _ACROSS if len(self.inputs) > _ACROSS else 0
        down = len(self.inputs) - across
        shown = [show_value(label) for label in self.outputs]
        width = max(across, *map(len, shown))

        def line(cells: list[str]) -> str:
            return " ".join(cell.ljust(width) for cell in cells).rstrip()

        lines = [f"look up ({', '.join(map(str, self.inputs))}) in"]
        if across:
            lines.append(" " * (down + across + 6) + line(_bit_strings(across)))
        lines += [
            f"  {start}{'.' * across} -> {line(shown[number << across : (number + 1) << across])}"
            for number, start in enumerate(_bit_strings(down))
        ]
        return "\n".join(lines)

    def fields(self) -> dict[str, Any]:
        return {
            "literals": [literal.to_json() for literal in self.inputs],
            "outputs": documents.to_json(self.outputs),
        }

    @classmethod
    def from_fields(cls, document: dict[str, Any], layout: Layout) -> Rule:
        inputs, outputs = (documents.field(document, key, list) for key in ("literals", "outputs"))
        if len(outputs) != 2 ** len(inputs):
            raise ValueError(f"a table of {len(inputs)} inputs cannot have {len(outputs)} outputs")
        return cls(
            tuple(Literal.from_json(entry, layout) for entry in inputs),
            tuple(label_field({"output": output}, "output", layout) for output in outputs),
        )


def _bit_strings(length: int) -> list[str]:
    return ["".join(bits) for bits in product("01", repeat=length)]
