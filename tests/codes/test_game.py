import pytest

from occamjax import codes

P = {"a": 0.5, "b": 0.25, "c": 0.125, "d": 0.125}
Q = {"d": 0.5, "c": 0.25, "b": 0.125, "a": 0.125}


@pytest.mark.parametrize("seed", range(3))
def test_the_measured_length_meets_the_expected_one(seed):
    result = codes.coding_game(P, Q, draws=20_000, seed=seed)
    assert result.expected == codes.cross_entropy(P, Q) == result.entropy + codes.kl_divergence(P, Q) == 2.625
    assert result.standard_error == pytest.approx((0.484375 / 20_000) ** 0.5)
    assert 0 < abs(result.measured - result.expected) < 4 * result.standard_error
    assert result == codes.coding_game(P, codes.shannon(Q), draws=20_000, seed=seed)


def test_a_symbol_that_can_be_drawn_needs_a_word():
    assert codes.coding_game([0.5, 0.5, 0], [1, 1]).measured == 1
    with pytest.raises(ValueError, match="no word for 'c'"):
        codes.coding_game(P, {"a": 1, "b": 1})
