"""What the inequalities promise, and how often they keep the promise."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from occamjax.bounds import METHODS, upper_bound
from occamjax.plot.figures import BLUE, GREEN, GREY, ORANGE, PINK, RED, canvas

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_STYLES = {
    "binomial": (BLUE, "-"),
    "kl": (ORANGE, "--"),
    "chernoff": (GREEN, "-."),
    "hoeffding": (RED, ":"),
    "chernoff-coarse": (PINK, (0, (6, 2))),
}


def bound_against_n(
    error_rate: float = 0.05,
    *,
    bits: float = 20.0,
    n: ArrayLike | None = None,
    delta: float = 0.05,
    methods: Sequence[str] = METHODS,
    ax: Axes | None = None,
) -> Figure:
    """Each method's bound as the rows grow, for a rule of `bits` bits that errs at `error_rate`.

    `n` lists the sample sizes; by default they run from about 100 to 10^6.
    """
    if not 0 <= error_rate <= 1:
        raise ValueError(f"error_rate must be from 0 to 1; got {error_rate!r}")
    rows = np.unique(np.geomspace(100, 10**6, 100).round().astype(int) if n is None else n)
    errors = np.round(error_rate * rows).astype(int)
    if n is None and errors.all():
        rows = np.round(errors / error_rate).astype(int)  # sizes at which the rate is met, for smooth curves
    figure, ax = canvas(ax)
    for method in methods:
        bounds = upper_bound(errors, rows, bits=bits, delta=delta, method=method)
        ax.plot(rows, bounds, color=_STYLES[method][0], linestyle=_STYLES[method][1], label=method)
    if error_rate:
        ax.axhline(error_rate, color=GREY, linewidth=0.8, label="error rate in the sample")
    ax.set(xscale="log", yscale="log", xlabel="rows", ylabel="bound on the true error rate")
    ax.yaxis.set_major_formatter("{x:g}")
    if np.divide(*ax.get_ylim()) > 0.01:
        ax.yaxis.get_minor_locator().set_params(subs=(2, 3, 5))  # type: ignore[call-arg]
        ax.yaxis.set_minor_formatter("{x:g}")
    ax.set_title(f"A rule of {bits:g} bits that errs on {100 * error_rate:g}% of rows, at delta {delta:g}")
    ax.grid(which="both", axis="y", alpha=0.2)
    ax.legend(frameon=False)
    return figure
