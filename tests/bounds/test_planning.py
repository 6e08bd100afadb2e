import math
from fractions import Fraction

import numpy as np
import pytest

from occamjax.bounds import METHODS, bits_affordable, bits_ceiling, rows_needed, upper_bound
from tests.bounds.reference import mp, nats_at, problems, rows


@pytest.mark.parametrize("method", METHODS)
def test_rows_needed_is_the_first_n_of_a_plain_scan(method):
    rng = np.random.default_rng(0)
    sawteeth = 0
    for rate in map(Fraction, ["0", "0.07", "0.29", "0.01", "5/6", "1/3", "0.5"]):
        target, bits = float(rate) + rng.uniform(0.08, 0.15), rng.uniform(0, 5)
        for delta in (0.05, 0.9):
            needed = rows_needed(target, error_rate=float(rate), bits=bits, delta=delta, method=method)
            n = np.arange(1, needed + 100)
            errors = -(-n * rate.numerator // rate.denominator)
            met = upper_bound(errors, n, bits=bits, delta=delta, method=method) <= target
            assert needed == n[met][0]
            sawteeth += not met[needed:].all()
    assert sawteeth, "no case had a larger n that misses again"


def test_rows_needed_without_errors_is_the_textbook_formula():
    for target, bits in [(0.01, 0), (1e-7, 30), (0.99, 0)]:
        needed = rows_needed(target, bits=bits)
        assert type(needed) is int
        assert needed == math.ceil((bits * math.log(2) + math.log(20)) / -math.log1p(-target))


def test_rows_needed_for_a_narrow_gap():
    needed = rows_needed(0.1001, error_rate=0.1, bits=20)
    n = np.arange(needed - 4000, needed + 1)
    assert np.flatnonzero(upper_bound(-(-n // 10), n, bits=20) <= 0.1001).tolist() == [4000]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"target": 0}, "target must be strictly"),
        ({"target": 0.1, "error_rate": 0.1}, "above error_rate"),
        ({"target": 0.1, "error_rate": -1}, "error_rate must"),
        ({"target": 0.1, "bits": math.inf}, "more than 10"),
        ({"target": 1e-16}, "more than 10"),
        ({"target": 0.1, "delta": 2}, "delta"),
    ],
)
def test_rows_needed_refusals(arguments, message):
    with pytest.raises(ValueError, match=message):
        rows_needed(**arguments)


@pytest.mark.parametrize("method", METHODS)
def test_bits_affordable_inverts_the_bound(method):
    errors, n, bits, delta = problems(seed=6, size=1000, digits=7)
    target = upper_bound(errors, n, bits=bits, delta=delta, method=method)
    errors, n, delta, target = (array[target < 1 - 1e-6] for array in (errors, n, delta, target))
    afforded = bits_affordable(target, n, errors=errors, delta=delta, method=method)
    reached = upper_bound(errors, n, bits=afforded, delta=delta, method=method)
    assert np.all(reached <= target)
    assert np.all(reached >= target * (1 - 1e-9))


def test_bits_affordable_broadcasts_and_refuses():
    assert type(bits_affordable(0.1, 1000)) is np.float64
    assert bits_affordable(0.1, 1000) == pytest.approx(-1000 * math.log2(0.9) - math.log2(20))
    assert bits_affordable([[0.1], [1 - 1e-15]], [500, 1000, 2000], errors=3).shape == (2, 3)
    with pytest.raises(ValueError, match=r"out of reach: 9 errors on 100 rows have the bound 0\.15"):
        bits_affordable(0.1, 100, errors=[0, 9])
    with pytest.raises(ValueError, match=r"^target"):
        bits_affordable(1.5, 100)


@pytest.mark.parametrize("method", METHODS)
def test_bits_ceiling_is_never_low_and_is_tight(method):
    errors, ns, lengths, deltas = problems(seed=7, size=150, digits=9)
    targets = upper_bound(errors, ns, bits=lengths, delta=deltas, method=method)
    for case in rows(targets, errors, ns, deltas):
        target, k, n, delta = case
        if target < 1:
            true = (nats_at(method, k, n, mp.mpf(target), 1 - mp.mpf(target)) + mp.log(delta)) / mp.ln2
            assert true <= bits_ceiling(target, k, n, delta=delta, method=method) <= true + 1e-4, case


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("delta", [0.05, 0.99])
def test_bits_ceiling_prunes_only_what_misses(method, delta):
    errors = np.arange(1001)
    ceiling = bits_ceiling(0.3, errors, 1000, delta=delta, method=method)
    assert ceiling[0] > 0 > ceiling[400]
    assert np.all(upper_bound(errors, 1000, bits=np.maximum(ceiling, 0), delta=delta, method=method) > 0.3)
    room = ceiling > 1e-3
    assert np.all(
        upper_bound(errors[room], 1000, bits=ceiling[room] - 1e-3, delta=delta, method=method) <= 0.3
    )


@pytest.mark.parametrize("method", METHODS)
def test_bits_ceiling_edges(method):
    errors = np.array([0, 5, 10, 11])
    for target in (1.0, math.inf):
        assert np.all(bits_ceiling(target, errors, 10, delta=0.05, method=method) == math.inf)
    for target in (0.0, -1e-3, 5e-324):
        assert np.all(bits_ceiling(target, errors, 10, delta=0.05, method=method) < 0)
    assert np.all(bits_ceiling(0.999, errors[2:], 10, delta=0.05, method=method) == -math.inf)
    assert bits_ceiling(0.5, errors[:0], 10, delta=0.05, method=method).shape == (0,)
