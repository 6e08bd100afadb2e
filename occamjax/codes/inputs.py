"""The checks that code lengths, weights and probabilities all pass on the way in."""

from collections.abc import Iterator, Mapping, ValuesView
from typing import Any

import numpy as np

# How far from 1 a sum may be and still count as normalised in floating point. Dividing by a float32
# sum and taking float32 logarithms misses by a few parts in a million.
NORMALISING_ERROR = 2.0**-16


def non_negative(values: Any, name: str) -> np.ndarray:
    """A float64 copy of an array, or of a mapping's values, with no NaN and nothing below zero."""
    if isinstance(values, Mapping):
        values = values.values()
    if isinstance(values, ValuesView | Iterator):
        values = list(values)
    try:
        array = np.asarray(values)
        if array.dtype.kind in "USmMc":
            raise TypeError(f"got values of type {array.dtype}")
        array = array.astype(np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise TypeError(f"{name} must be an array of real numbers that fit float64: {error}") from error
    refuse(array, ~(array >= 0), name, "use numbers that are 0 or more")
    return array


def refuse(array: np.ndarray, wrong: np.ndarray, name: str, mend: str) -> None:
    """Raise for the first entry of `array` that `wrong` marks, if there is one."""
    if wrong.any():
        index = np.unravel_index(wrong.argmax(), wrong.shape)
        place = f"[{', '.join(map(str, index))}]" if index else ""
        raise ValueError(f"{name}{place} is {array[index]}: {mend}")


def probabilities(values: Any, name: str, *, axis: int | None = None, proper: bool = False) -> np.ndarray:
    """Probabilities whose sums along `axis` are at most 1, or 1 if `proper`. They are not rescaled."""
    array = non_negative(values, name)
    refuse(
        array, array > 1 + NORMALISING_ERROR, name, f"a probability is at most 1; divide {name} by its sum"
    )
    totals = np.asarray(array.sum(axis=axis))
    wrong = totals > 1 + NORMALISING_ERROR
    if proper:
        wrong |= totals < 1 - NORMALISING_ERROR
    if wrong.any():
        raise ValueError(
            f"{name} sums to {totals[wrong][0]:.9g}, but must sum to {'1' if proper else 'at most 1'}: "
            "divide it by its sum"
        )
    return array
