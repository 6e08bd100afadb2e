import math
from collections import Counter
from fractions import Fraction

import mpmath
import numpy as np
import pytest

from occamjax import codes


def true_sum(lengths):
    with mpmath.workdps(80):
        counts = Counter(np.ravel(lengths).tolist())
        return mpmath.fsum(count * mpmath.power(2, -mpmath.mpf(length)) for length, count in counts.items())


def test_whole_lengths_are_summed_and_judged_exactly():
    rng = np.random.default_rng(0)
    for _ in range(300):
        lengths = [0]
        for _ in range(rng.integers(90)):
            leaf = lengths.pop(-1 if rng.random() < 0.95 else 0)
            lengths += [leaf + 1, leaf + 1]
        lengths = [lengths, lengths[:-1], [*lengths, int(rng.integers(200))]][rng.integers(3)]
        total = sum(Fraction(1, 2**length) for length in lengths)
        assert codes.kraft_sum(lengths) == total
        assert codes.is_complete(lengths) == (total == 1)
        if total <= 1:
            assert codes.checked_lengths(lengths).tolist() == lengths
        else:
            with pytest.raises(ValueError, match="Kraft sum"):
                codes.checked_lengths(lengths)


@pytest.mark.parametrize(
    ("lengths", "shown"),
    [
        ([1, 1, 60], r"1 \+ 8.67e-19"),
        ([1, 1, 5000], r"1 \+ 2\^-5000"),
        ([1, 1, 1e300], r"1 \+"),
        ([1, 1, 1], "1.5,"),
        ([0.5, 0.5], "1.41421356,"),
        (-np.log2([0.5, 0.5001]), "1.0001,"),
    ],
)
def test_a_sum_above_one_is_refused_and_shown(lengths, shown):
    assert codes.kraft_sum(lengths) > 1
    with pytest.raises(ValueError, match=f"prior has a Kraft sum of {shown}"):
        codes.checked_lengths(lengths, "prior")


@pytest.mark.parametrize("lengths", [[1, math.nan], [1, -1], [-math.inf], [1, None]])
def test_nan_and_negative_lengths_are_refused(lengths):
    with pytest.raises(ValueError, match=r"bits\[\d\] is"):
        codes.checked_lengths(lengths)


@pytest.mark.parametrize("lengths", [["1", "1"], [1j], [[1], [2, 2]]])
def test_lengths_must_be_real_numbers(lengths):
    with pytest.raises(TypeError, match="bits must be"):
        codes.checked_lengths(lengths)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_floating_point_normalising_is_accepted_and_charged(dtype):
    rng = np.random.default_rng(1)
    overdrawn = 0
    for size in [*range(2, 60), 3000]:
        weights = (rng.random(size) ** 4).astype(dtype)
        given = -np.log2(weights / weights.sum())
        lengths = codes.checked_lengths(given)
        assert lengths.dtype == np.float64
        assert true_sum(lengths) <= 1
        assert np.all((given <= lengths) & (lengths <= given.astype(float) + 400 * np.finfo(dtype).eps))
        assert np.array_equal(codes.checked_lengths(lengths), lengths)
        overdrawn += true_sum(given) > 1
    assert overdrawn > 10


def test_uniform_lengths_change_only_when_they_are_illegal():
    for size in range(1, 200):
        given = np.full(size, math.log2(size))
        lengths = codes.checked_lengths(given)
        assert true_sum(lengths) <= 1
        assert np.array_equal(lengths, given) == (true_sum(given) <= 1)


@pytest.mark.parametrize(
    "lengths", [[], [math.inf], [0, math.inf], [[1, 2.5], [3, 1e300]], [*range(1, 300), 299.5], [1e300], 3.5]
)
def test_legal_lengths_come_back_unchanged(lengths):
    assert codes.checked_lengths(lengths).tolist() == lengths


def test_charging_leaves_the_input_and_exclusions_alone():
    given = np.array([1, 1 - 1e-9, np.inf])
    lengths = codes.checked_lengths(given)
    assert given[0] == 1 < lengths[0]
    assert lengths[2] == np.inf


@pytest.mark.parametrize("offset", [0, 30, 1060, 5000])
def test_real_sums_are_rounded_up(offset):
    rng = np.random.default_rng(offset)
    for _ in range(30):
        lengths = offset + rng.exponential(5, rng.integers(1, 80))
        total = true_sum(lengths)
        assert total <= codes.kraft_sum(lengths) <= total * (1 + 1e-13) + 1e-323
        with mpmath.workdps(80):
            assert 0 <= codes.log2_kraft_sum(lengths) - mpmath.log(total, 2) < 1e-11


def test_ten_million_lengths_of_thousands_of_bits():
    lengths = np.full(10**7, 4000.0)
    assert codes.kraft_sum(lengths) == Fraction(10**7, 2**4000)
    lengths += 0.5
    assert codes.log2_kraft_sum(lengths) == pytest.approx(math.log2(10**7) - 4000.5, abs=1e-11)
    assert np.array_equal(codes.checked_lengths(lengths), lengths)


def test_mappings_and_real_completeness():
    assert codes.kraft_sum({"a": 1, "b": 2, "c": math.inf}) == Fraction(3, 4)
    assert codes.is_complete([math.log2(3)] * 3)
    assert not codes.is_complete([math.log2(3)] * 2)
    assert codes.log2_kraft_sum([math.inf]) == -math.inf
