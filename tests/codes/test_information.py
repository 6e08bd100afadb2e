import math
import subprocess
import sys

import mpmath
import numpy as np
import pandas as pd
import pytest

from occamjax import codes
from occamjax.codes import cross_entropy, entropy, expected_length, kl_divergence, log_loss


def test_subnormals():
    assert kl_divergence([0.5, 0.5], [2.0**-1050, 1]) == 524


def test_cancellation():
    q = 0.25 + 2.0**-30
    nats = kl_divergence([0.25, 0.75], [q, 1 - q], base=math.e)
    assert nats == pytest.approx(2.31296463080620e-18, rel=1e-14, abs=0)


def test_zeros_and_nan():
    assert entropy([0.25, 0, 0.75]) == pytest.approx(0.811278124459133, rel=1e-15)
    assert kl_divergence([0.5, 0.5], [0, 1]) == cross_entropy([0.5, 0.5], [0, 1]) == math.inf
    assert kl_divergence([0, 0, 1], [0, 0.5, 0.5]) == 1
    assert repr(entropy([0, 1])) == "np.float64(0.0)"
    with pytest.raises(ValueError, match=r"p\[1\] is nan"):
        entropy([0.5, math.nan, 0.5])


def test_nothing_is_normalised():
    assert cross_entropy([0.5, 0.5], [0.25, 0.25]) == 2
    assert kl_divergence([0.5, 0.5], [0.25, 0.25]) == 1
    assert kl_divergence([0.5, 0.5], [0.495, 0.495]) == pytest.approx(-math.log2(0.99), rel=1e-12)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: entropy([1, 3]), "p sums to 4,"),
        (lambda: entropy([0.25, 0.25]), "p sums to 0.5,"),
        (lambda: entropy([]), "p sums to 0,"),
        (lambda: entropy(0.5), "single number"),
        (lambda: entropy([1.5, -0.5]), r"p\[1\] is -0.5"),
        (lambda: entropy([1], base=1), "base"),
        (lambda: entropy([1], axis=1), "axis"),
        (lambda: kl_divergence([0.5, 0.5], [0.6, 0.6]), "q sums to 1.2,"),
        (lambda: kl_divergence([0.5, 0.5], [0.25]), "same outcomes"),
        (lambda: cross_entropy([0.5, 0.5], [0.25] * 3), "do not broadcast"),
        (lambda: expected_length([0.5, 0.5], [0, 1]), "code sums to 1.5,"),
        (lambda: log_loss([0, -1], [0.5, 0.5]), r"outcomes\[1\] is -1"),
        (lambda: log_loss([2], [0.5, 0.5]), r"outcomes\[0\] is 2"),
        (lambda: log_loss([], [0.5, 0.5]), "empty"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_divergence_is_accurate_at_every_distance():
    rng = np.random.default_rng(0)
    for power in range(50):
        p = rng.multinomial(2**52, rng.dirichlet(np.ones(6)))
        q = p.copy()
        moved = (q[:3] * rng.random(3) * 2.0**-power).astype(np.int64)
        q += np.concatenate([-moved, moved])
        with mpmath.workdps(80):
            true = (
                sum(a * mpmath.log(mpmath.mpf(a) / b, 2) for a, b in np.column_stack([p, q]).tolist()) / 2**52
            )
        assert kl_divergence(p / 2**52, q / 2**52) == pytest.approx(float(true), rel=1e-13, abs=0)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("noise", [1, 1e-3, 1e-6, 1e-12])
def test_the_theorems(dtype, noise):
    rng = np.random.default_rng(1)
    p = rng.dirichlet(np.full(7, 0.5), 500)
    q = ((1 - noise) * p + noise * rng.dirichlet(np.ones(7), 500)).astype(dtype)
    p = p.astype(dtype)
    kl = kl_divergence(p, q)
    assert np.all(kl >= 0)
    assert np.array_equal(kl == 0, (p == q).all(axis=1))
    assert np.all(kl_divergence(p, p) == 0)
    assert cross_entropy(p, q) == pytest.approx(entropy(p) + kl, abs=30 * float(np.finfo(dtype).eps))
    assert np.all(expected_length(p, np.ceil(-np.log2(q))) >= entropy(p))


def test_axes_and_bases():
    p = np.random.default_rng(2).dirichlet(np.ones(4), (2, 3))
    q = np.array([0.1, 0.2, 0.3, 0.4])
    expected = (p * np.log10(p / q)).sum(axis=-1)
    assert kl_divergence(p, q, base=10) == pytest.approx(expected)
    assert kl_divergence(p.swapaxes(1, 2), q[:, None], base=10, axis=1) == pytest.approx(expected)
    assert entropy(np.full((2, 4), 1 / 8), axis=None) == 3


@pytest.mark.parametrize("kind", [dict, pd.Series])
def test_symbols_are_matched_by_name(kind):
    p = kind({"a": 0.75, "b": 0.25})
    assert entropy(p) == entropy([0.75, 0.25])
    assert kl_divergence(p, kind({"b": 0.25, "a": 0.75})) == 0
    assert cross_entropy(p, kind({"a": 0.5, "c": 0.5})) == math.inf
    assert expected_length(p, codes.canonical({"c": 2, "b": 2, "a": 1})) == 1.25
    assert log_loss("ab", kind({"b": 0.25, "a": 0.5})) == 1.5


def test_names_are_not_matched_with_positions():
    with pytest.raises(TypeError, match="only one"):
        kl_divergence({"a": 1}, [1])
    with pytest.raises(TypeError, match="integer positions"):
        log_loss([0.5], [0.5, 0.5])


def test_expected_length_needs_no_weights():
    assert expected_length([0.5, 0.5, 0], [3000, 5000, math.inf]) == 4000
    assert expected_length({1: 0.5, 8: 0.5}, codes.EliasGamma()) == 4


def test_log_loss():
    rng = np.random.default_rng(3)
    q, outcomes = rng.dirichlet(np.ones(3), (2, 20)), rng.integers(3, size=20)
    expected = [np.mean([-math.log2(row[y]) for row, y in zip(rows, outcomes, strict=True)]) for rows in q]
    assert log_loss(outcomes, q) == pytest.approx(expected)
    assert log_loss(outcomes, q[0].T, axis=0) == pytest.approx(expected[0])
    assert log_loss(outcomes, q[0, 0]) == pytest.approx(cross_entropy(np.bincount(outcomes) / 20, q[0, 0]))
    assert log_loss([True], [1, 0]) == log_loss("z", {"a": 1}) == math.inf


def test_codes_need_no_jax():
    # A bare parent package, since the real one may import JAX for its other layers.
    script = (
        "import sys, types; parent = sys.modules['occamjax'] = types.ModuleType('occamjax');"
        f"parent.__path__ = [{codes.__path__[0] + '/..'!r}];"
        "from occamjax import codes; codes.kl_divergence([1], [1]); sys.exit('jax' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
