"""Kraft's inequality: lengths L are those of a code, and so of a prior, when sum(2^-L) <= 1."""

import decimal
import math
from fractions import Fraction
from typing import Any

import numpy as np

from occamjax.codes.inputs import NORMALISING_ERROR, non_negative

# Positive terms added in blocks of 32, in any order, are off by at most 31 roundings of 2^-53. NumPy's
# exp2 (within 4 ulp) adds 8 more, and the total of the blocks one. The margin allows for 64.
_BLOCK = 32
_MARGIN = 2.0**-47
_NEGLIGIBLE_BITS = 1000.0  # Shortening a length to this only raises the sum, and avoids subnormals.
_LOG2_E_ROUNDED_UP = 1.4427
_LONGEST_EXACT = 2**20  # Reducing a fraction takes time quadratic in its digits.
_FEW_DISTINCT = 2048


def kraft_sum(lengths: Any) -> Fraction | float:
    """The sum of 2^-length over an array or a mapping of lengths. An infinite length adds nothing.

    Whole lengths give an exact `Fraction` (a length above 2^20 bits counts as 2^20). Other lengths
    give a float that is never below the true sum.

    >>> kraft_sum([1, 2, 3])
    Fraction(7, 8)
    """
    finite = _finite(non_negative(lengths, "lengths"))
    return _exact_sum(finite) if _are_whole(finite) else _upper_sum(finite)


def log2_kraft_sum(lengths: Any) -> float:
    """The base-2 logarithm of the Kraft sum, rounded up, for lengths whose weights underflow a float."""
    finite = _finite(non_negative(lengths, "lengths"))
    if not finite.size:
        return -math.inf
    scaled, shift = _scaled_upper_sum(finite)
    return math.nextafter(math.log2(scaled) * (1 + math.copysign(_MARGIN, scaled - 1)) - shift, math.inf)


def is_complete(lengths: Any) -> bool:
    """Whether the Kraft sum is 1: exactly for whole lengths, up to floating-point normalising otherwise."""
    finite = _finite(non_negative(lengths, "lengths"))
    if _are_whole(finite):
        return _compare_with_one(*np.unique(finite, return_counts=True)) == 0
    return abs(_upper_sum(finite) - 1) <= NORMALISING_ERROR


def checked_lengths(lengths: Any, name: str = "bits") -> np.ndarray:
    """A user's code lengths as a new float64 array whose true Kraft sum is at most 1.

    An infinite length excludes its entry. NaN, a negative length and a sum above 1 raise a `ValueError`
    that calls the argument `name`. Whole lengths are judged exactly. Real lengths may exceed 1 by the
    error of floating-point normalising, 2^-16 at most, which is then added to every length.
    """
    return charge_excess(non_negative(lengths, name), name, refuse_whole=True)


def charge_excess(array: np.ndarray, name: str, *, refuse_whole: bool) -> np.ndarray:
    """Lengthen `array` in place by any rounding excess. Whole lengths have none if `refuse_whole`."""
    finite = _finite(array)
    upper = _upper_sum(finite) if finite.size else 0.0
    if upper <= 1:
        return array
    if upper > 1 + NORMALISING_ERROR:
        raise _too_short(name, f"{upper:.9g}", f"add {math.ceil(math.log2(upper) * 1e6) / 1e6} bits to each")
    if _are_whole(finite):
        if _compare_with_one(*np.unique(finite, return_counts=True)) <= 0:
            return array
        if refuse_whole:
            raise _too_short(name, _just_above_one(_exact_sum(finite)), "lengthen the shortest")
    elif upper <= 1 + 2 * _MARGIN and _provably_legal(finite):
        return array
    # log2(1 + x) <= x log2(e). With two margins more, the result passes this check unchanged.
    array += (upper - 1 + 2 * _MARGIN) * _LOG2_E_ROUNDED_UP
    with np.errstate(over="ignore"):
        return np.nextafter(array, np.inf, out=array)


def _finite(lengths: np.ndarray) -> np.ndarray:
    return lengths[lengths < np.inf]


def _are_whole(lengths: np.ndarray) -> bool:
    return bool((lengths == np.floor(lengths)).all())


def _scaled_upper_sum(lengths: np.ndarray) -> tuple[float, int]:
    """(scaled, shift) such that scaled * 2^-shift is at least the Kraft sum, and within two margins."""
    shift = np.floor(lengths.min())  # Whole, so that subtracting it is exact.
    terms = shift - lengths
    np.exp2(np.maximum(terms, -_NEGLIGIBLE_BITS, out=terms), out=terms)
    blocks = np.add.reduceat(terms, np.arange(0, terms.size, _BLOCK))
    return math.fsum(blocks.tolist()) * (1 + _MARGIN), int(shift)


def _upper_sum(lengths: np.ndarray) -> float:
    scaled, shift = _scaled_upper_sum(lengths)
    # ldexp rounds to nearest when the result is subnormal.
    return math.nextafter(math.ldexp(scaled, -shift), math.inf)


def _exact_sum(lengths: np.ndarray) -> Fraction:
    counts = np.bincount(np.minimum(lengths, _LONGEST_EXACT).astype(np.int64), minlength=1)
    # Long addition in binary, from the longest length up: each length leaves one digit and a carry.
    digits, carry = [], 0
    for count in counts[:0:-1].tolist():
        carry, digit = divmod(carry + count, 2)
        digits.append("01"[digit])
    return carry + int(counts[0]) + Fraction(int("0" + "".join(reversed(digits)), 2), 1 << len(digits))


def _compare_with_one(ascending: np.ndarray, counts: np.ndarray) -> int:
    """The sign of (Kraft sum - 1) for whole lengths of any size, by counting a binary tree's free nodes."""
    free, depth, unplaced = 1, 0, int(counts.sum())
    for length, count in zip(map(int, ascending), map(int, counts), strict=True):
        # 64 doublings of one free node already make room for every word that an array can hold.
        free = (free << min(length - depth, 64)) - count
        depth, unplaced = length, unplaced - count
        if free < 0:
            return 1
        if free > unplaced:
            return -1
    return -1 if free else 0


def _provably_legal(lengths: np.ndarray) -> bool:
    """Settle a sum within rounding of 1, such as that of n lengths log2(n), if few lengths are distinct."""
    if np.unique(lengths[: 2 * _FEW_DISTINCT]).size > _FEW_DISTINCT:  # Spares the full sort.
        return False
    ascending, counts = np.unique(lengths, return_counts=True)
    if ascending.size > _FEW_DISTINCT:
        return False
    if _compare_with_one(np.floor(ascending), counts) <= 0:
        return True
    with decimal.localcontext(decimal.Context(prec=50, traps=[])):
        ln2 = decimal.Decimal(2).ln()
        total = sum(
            count * (-ln2 * decimal.Decimal(min(length, _NEGLIGIBLE_BITS))).exp()
            for length, count in zip(ascending.tolist(), counts.tolist(), strict=True)
        )
        return total <= 1 - decimal.Decimal("1e-40")


def _just_above_one(total: Fraction) -> str:
    excess = total - 1
    if excess > 1e-300:
        return f"1 + {float(excess):.3g}"
    return f"1 + 2^{excess.numerator.bit_length() - excess.denominator.bit_length()} or so"


def _too_short(name: str, total: str, mend: str) -> ValueError:
    return ValueError(
        f"{name} has a Kraft sum of {total}, but the weights 2^-length of a code or a prior "
        f"must sum to at most 1: {mend}"
    )
