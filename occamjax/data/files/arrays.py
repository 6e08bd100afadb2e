"""NumPy's .npz archives: a matrix X with labels y, or one array a column."""

from __future__ import annotations

import zipfile
import zlib
from pathlib import Path

import numpy as np

from occamjax.data.column import Column, from_array
from occamjax.data.files.options import ReadOptions
from occamjax.data.files.table import Table, repeated, text_column


def array_table(path: Path, options: ReadOptions) -> Table:
    arrays = _load(path)
    named: list[tuple[str, np.ndarray]] = []
    for key, array in sorted(arrays.items(), key=lambda item: item[0] == "y"):  # y is the default target
        if array.ndim == 2 and key in ("X", "x"):
            named += [(f"x{index}", values) for index, values in enumerate(array.T)]
        elif array.ndim == 1 or array.shape[1:] == (1,):
            named.append((key, array.ravel()))
        else:
            raise ValueError(
                f"{path}: array {key!r} has shape {array.shape}; save a 2-D X and a y, or one array a column"
            )
    if len({len(values) for _, values in named}) != 1 or repeated(name for name, _ in named):
        shapes = {key: array.shape for key, array in arrays.items()}
        raise ValueError(f"{path} needs columns of one length and different names, but holds {shapes}")

    def typed(index: int) -> Column | None:
        name, values = named[index]
        return None if values.dtype.kind in "US" else from_array(name, values)

    def text(index: int) -> Column:
        name, values = named[index]
        cells = (
            np.strings.decode(values, options.encoding) if values.dtype.kind == "S" else values.astype(str)
        )
        if values.dtype.kind == "f":  # the category 1.0 is the one that a CSV file spells 1
            cells = np.array([cell.removesuffix(".0") for cell in cells.tolist()], str)
        return text_column(name, np.where(values != values, "", cells).tolist(), options.missing)

    return Table(str(path), options, [name for name, _ in named], np.arange(len(named[0][1])), text, typed)


def _load(path: Path) -> dict[str, np.ndarray]:
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            return {key: np.asarray(archive[key]) for key in archive.files}
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise ValueError(
            f"cannot read {path}: {error}. Save it with numpy.savez, from arrays of numbers, booleans, dates "
            "or str; arrays of Python objects are never loaded"
        ) from None
