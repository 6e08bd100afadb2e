"""`demo`: a billion hypotheses, on data whose truth is known."""

from __future__ import annotations

import itertools
import time
from typing import Annotated

from typer import Option

from occamjax.cli import options
from occamjax.cli.certify import outline
from occamjax.cli.console import notify, print_json, progress_bar

_NOISE = 0.1


def demo(
    rows: Annotated[int, Option(metavar="N", min=1, max=10**5, help="Rows to generate.")] = 4096,
    columns: Annotated[int, Option(metavar="N", min=3, max=2048, help="Random bits in a row.")] = 768,
    seed: Annotated[int, Option(metavar="N", min=0, help="Of the data.")] = 0,
    as_json: options.Json = False,
) -> None:
    """Find a planted rule among a billion, and certify it.

    The data is generated, so the rule's true error rate is known exactly and is shown beside its bound.
    """
    import numpy as np

    from occamjax import api
    from occamjax.certificate import show_bound
    from occamjax.hypotheses import Conjunctions

    random = np.random.default_rng(seed)
    planted = sorted(random.choice(columns, 3, replace=False))
    X = random.integers(0, 2, (rows, columns), dtype=bool)
    y = X[:, planted].all(1) ^ (random.random(rows) < _NOISE)
    notify(f"{rows:,} rows of {columns:,} random bits; {_NOISE:.0%} of the labels are flipped")
    started = time.perf_counter()
    with progress_bar("Counting") as progress:
        found = api.scan(X, y, Conjunctions(3), progress=progress)
    seconds = time.perf_counter() - started
    cert = found.certify()
    used = sorted({*planted, *(literal.position for literal in cert.rule.literals)})
    cube = np.zeros((2 ** len(used), columns), bool)
    cube[:, used] = list(itertools.product([False, True], repeat=len(used)))
    risk = _NOISE + (1 - 2 * _NOISE) * float((cert.predict(cube) != cube[:, planted].all(1)).mean())
    if as_json:
        print_json(outline(cert) | {"true_risk": risk, "hypotheses": found.size, "seconds": seconds})
        return
    print(f"Planted  if {' and '.join(f'x{column}' for column in planted)} then True else False")
    print(cert, end="\n\n")
    print(f"Truth    the rule's exact error rate is {risk:.4f}; its bound is {show_bound(cert.bound)}")
    print(
        f"Speed    {found.size:,} hypotheses on {rows:,} rows in {seconds:.1f} s, with any compiling: "
        f"{found.size / seconds:,.0f} hypotheses a second"
    )
