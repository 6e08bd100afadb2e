"""A file's columns and labels, and how they were understood."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from occamjax.data.column import KINDS, Column
from occamjax.data.files.table import listed, shown

_LABELS_SHOWN = 10


@dataclass(frozen=True, eq=False)
class Labelled:
    columns: list[Column]
    labels: np.ndarray
    target: str
    notices: list[str]

    def summary(self) -> str:
        """Rows, column kinds and labels in a few lines, however wide the table."""
        gaps = sum(int(column.missing.sum()) for column in self.columns)
        size = f"{_counted(len(self.labels), 'row')}, {_counted(len(self.columns), 'column')}"
        lines = [size + (f", {_counted(gaps, 'missing cell')}" if gaps else "")]
        for kind in KINDS:
            if names := [column.name for column in self.columns if column.kind == kind]:
                lines.append(f"  {len(names)} {kind}: {listed(names, 6)}")
        labels, counts = np.unique(self.labels, return_counts=True)
        common = np.argsort(-counts, kind="stable")[:_LABELS_SHOWN]
        tally = ", ".join(f"{shown(labels[index].item())} ({counts[index]:,})" for index in common)
        rest = f" and {len(labels) - len(common)} more" if len(labels) > len(common) else ""
        return "\n".join([*lines, f"target {shown(self.target)}: {tally}{rest}"])


def _counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'' if count == 1 else 's'}"
