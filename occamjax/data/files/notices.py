"""Things about a column that are allowed, but that the user should hear of."""

from __future__ import annotations

import re
from collections.abc import Iterator

import numpy as np

from occamjax.data.column import Column
from occamjax.data.files.table import argument, folded, level_counts, shown

_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|index|key|row|rownames|no|number)\W*$|^id[\W_])|[a-z]I[Dd]$")


def column_notices(column: Column) -> Iterator[str]:
    name = shown(column.name)
    if column.missing.all():
        yield f"column {name} has no values"
    elif _looks_like_id(column):
        yield (
            f"column {name} looks like a row number or an ID, which can predict the labels of a sorted file "
            f"and mean nothing; leave it out with --ignore {argument(column.name)}"
        )
    elif column.kind == "categorical" and (usual := respellings(column)):
        rare, common = next(iter(usual.items()))
        yield f"column {name} holds both {shown(common)} and {shown(rare)}, which count as different values"


def respellings(text: Column) -> dict[str, str]:
    """Each level that is a more common one in another letter case, with that one."""
    usual: dict[str, str] = {}
    for code in np.argsort(-level_counts(text), kind="stable"):
        usual.setdefault(folded(text.levels[code]), text.levels[code])
    return {level: usual[folded(level)] for level in text.levels if usual[folded(level)] != level}


def _looks_like_id(column: Column) -> bool:
    values = column.values[~column.missing]
    if column.kind in ("boolean", "date") or len(values) < 3 or (values != np.round(values)).any():
        return False
    share_distinct = len(np.unique(values)) / len(values)
    if _ID_NAME.search(column.name):
        return share_distinct > 0.4
    if column.kind == "categorical":
        return len(values) >= 20 and share_distinct > 0.9
    counts_up = len(values) >= 5 and bool((np.diff(values) == 1).all())
    in_order = bool((values[1:] > values[:-1]).all() or (values[1:] < values[:-1]).all())
    return counts_up or (in_order and len(values) >= 20) or (share_distinct > 0.99 and len(values) >= 100)
