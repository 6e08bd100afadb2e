"""The five inequalities on the host: counts in, float64 bounds out, rounded outward."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np
from jax import Array
from numpy.typing import ArrayLike, NDArray

from occamjax.bounds.arguments import check_bits, check_counts, check_method, check_probability, common_shape
from occamjax.bounds.newton import Root, solve_beta, solve_kl
from occamjax.bounds.special import LN2

Vector = NDArray[np.float64]

# The only lengths that a solver is compiled for. Longer input goes through in chunks that stay in cache.
SMALL, CHUNK = 64, 4096
_EPS = float(np.finfo(np.float64).eps)

# Bounds on R - q, from the rate q = errors / n and a = nats / n.
_SLACKS: dict[str, Callable[[Vector, Vector], Vector]] = {
    "chernoff": lambda q, a: a + np.sqrt(a * a + 2 * q * a),
    "chernoff-coarse": lambda q, a: np.sqrt(2 * a),
    "hoeffding": lambda q, a: np.sqrt(a / 2),
}


def upper_bound(
    errors: ArrayLike,
    n: ArrayLike,
    *,
    bits: ArrayLike = 0.0,
    delta: ArrayLike = 0.05,
    method: str = "binomial",
) -> Any:
    """An upper bound on the true error rate of a rule that errs on `errors` of `n` independent rows.

    With probability at least 1 - `delta` it holds for all rules at once, if their code lengths `bits` obey
    Kraft's inequality and were fixed before the rows were seen. The numeric arguments broadcast. The result
    is NumPy float64, never below the true value of the inequality and within 1e-9 of it, relatively.

    >>> print(f"{upper_bound(8, 8124, bits=71):.6f}")
    0.009365
    """
    check_method(method)
    return _bound(errors, n, bits, delta, method, upper=True)


def lower_bound(
    errors: ArrayLike,
    n: ArrayLike,
    *,
    bits: ArrayLike = 0.0,
    delta: ArrayLike = 0.05,
    method: str = "binomial",
) -> Any:
    """The mirror image of `upper_bound`, for the methods "binomial", "kl" and "hoeffding".

    >>> print(f"{lower_bound(7, 100):.6f}")
    0.033312
    """
    check_method(method)
    if method.startswith("chernoff"):
        raise ValueError(f"method {method!r} has no lower bound: use 'binomial', 'kl' or 'hoeffding'")
    return _bound(errors, n, bits, delta, method, upper=False)


def _bound(
    errors: ArrayLike, n: ArrayLike, bits: ArrayLike, delta: ArrayLike, method: str, upper: bool
) -> Any:
    errors, n = check_counts(errors, n)
    bits, delta = check_bits(bits), check_probability("delta", delta)
    shape = common_shape(errors=errors, n=n, bits=bits, delta=delta)
    with np.errstate(under="ignore", over="ignore"):
        nats = bits * LN2 - np.log(delta)
        if method in _SLACKS:
            return _closed_form(errors.astype(np.float64), n.astype(np.float64), nats, method, upper)[()]
        flat = (np.broadcast_to(array, shape).reshape(-1) for array in (errors, n, nats))
        return _solved(*flat, method=method, upper=upper).reshape(shape)[()]


def _closed_form(errors: Vector, n: Vector, nats: Vector, method: str, upper: bool) -> Vector:
    # From a = 4 on every formula is past 1. The cap keeps infinity out of the arithmetic.
    q = errors / n
    slack = _SLACKS[method](q, np.minimum(nats / n, 4))
    if upper:
        return np.minimum((q + slack) * (1 + 8 * _EPS), 1)
    return np.maximum(q * (1 - 2 * _EPS) - slack * (1 + 4 * _EPS), 0)


@partial(jax.jit, static_argnames="method")
def bracket(problem: Array, method: str) -> Array:
    """Log-odds beyond the root, for rows (k, m, nats, side): above it where side is 1, below where it is -1."""
    k, m, nats, side = problem
    root: Root = (solve_kl if method == "kl" else solve_beta)(k, m, nats)
    return side * root.log_odds + root.margin


def _pose(errors: Vector, n: Vector, nats: Vector, method: str, upper: bool) -> Vector:
    """The rows of `bracket`, padded with an easy problem to a length that is compiled."""
    size = len(errors)
    problem = np.empty((4, SMALL if size <= SMALL else CHUNK))
    problem[:, size:] = [[1], [1], [10], [1]]
    k, m, spent, side = problem[:, :size]
    k[:], m[:], spent[:], side[:] = errors, n, nats, 1
    m -= k
    if not upper:
        k[:], m[:] = m.copy(), k.copy()
    # With no successes the bound is trivial, and the caller ignores this solve.
    np.maximum(m, 1, out=m)
    if method == "binomial":
        k += 1
        # A root under the median is the mirror image of one above it.
        low = np.flatnonzero(spent < LN2)
        k[low], m[low], spent[low], side[low] = m[low], k[low], -np.log(-np.expm1(-spent[low])), -1
    return problem


def _solved(errors: Vector, n: Vector, nats: Vector, *, method: str, upper: bool) -> Vector:
    size = len(errors)
    width = SMALL if size <= 8 * SMALL else CHUNK
    parts: list[Any] = [slice(start, start + width) for start in range(0, size, width)]
    if method == "binomial" and size > CHUNK:
        # A chunk takes as long as its longest continued fraction, and few nats make a long one.
        order = np.argsort(np.minimum(nats, 255).astype(np.uint8), kind="stable")
        parts = [order[part] for part in parts]
    with jax.enable_x64(True):
        pending = [bracket(_pose(errors[part], n[part], nats[part], method, upper), method) for part in parts]
    bounds = np.empty(size)
    for part, solved in zip(parts, pending, strict=True):
        trivial = errors[part] == (n[part] if upper else 0)
        log_odds = np.where(trivial, np.inf, np.asarray(solved)[: len(trivial)])
        if np.isnan(log_odds).any():
            at = np.argmax(np.isnan(log_odds))
            raise ArithmeticError(
                f"the {method} bound did not converge for errors={errors[part][at]}, n={n[part][at]} and "
                f"{nats[part][at]} nats: try method='hoeffding', which needs no solve"
            )
        bounds[part] = _probability(log_odds, upper)
    return bounds


def _probability(log_odds: Vector, upper: bool) -> Vector:
    """p rounded up, or 1 - p rounded down."""
    against = np.exp(-log_odds)
    if upper:
        return np.minimum((1 + 4 * _EPS) / (1 + against), 1)
    # A subnormal's rounding error is absolute.
    return np.maximum(
        against / (1 + against) * (1 - 4 * _EPS) - 2 * np.finfo(np.float64).smallest_subnormal, 0
    )
