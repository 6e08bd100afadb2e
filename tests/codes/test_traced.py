import math
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from occamjax.codes import cross_entropy, entropy, expected_length, kl_divergence, log_loss

P = np.float32([[0.25, 0, 0.75], [0.5, 0.25, 0.25], [0.5, 0.5, 0], [1, 0, 0]])
Q = np.float32([[0.25 + 2**-15, 0, 0.75 - 2**-15], [0.1, 0.2, 0.3], [0, 0.5, 0.5], [1, 0, 0]])


@pytest.mark.parametrize(
    ("function", "arguments"),
    [
        (entropy, (P,)),
        (cross_entropy, (P, Q)),
        (kl_divergence, (P, Q)),
        (expected_length, (P, np.float32([[1, np.inf, 900]] * 4))),
        (log_loss, (np.array([[0, 2]] * 4), Q[:, None])),
    ],
)
def test_traced_values_match_the_host(function, arguments):
    function = partial(function, base=math.e)
    for transformed in (jax.jit(function), jax.jit(jax.vmap(function))):
        result = transformed(*arguments)
        assert result.dtype == jnp.float32
        np.testing.assert_allclose(result, function(*arguments), rtol=1e-5)


@pytest.mark.parametrize("q", [[0.5, 0.25, 0.25], [0.1, 0.2, 0.7], [0.1, 0.2, 0.3]])
def test_derivatives_are_those_of_the_definition(q):
    p, q = P[1], np.float32(q)
    nats = partial(kl_divergence, base=math.e)
    by_p, by_q = jax.jit(jax.grad(nats, (0, 1)))(p, q)
    np.testing.assert_allclose(by_p, np.log(p / q) + 1, rtol=1e-5)
    np.testing.assert_allclose(by_q, -p / q, rtol=1e-5)
    np.testing.assert_allclose(jax.jit(jax.hessian(nats, 1))(p, q), np.diag(p / q**2), rtol=1e-5)


@pytest.mark.parametrize(
    "loss",
    [
        entropy,
        partial(cross_entropy, P[0]),
        partial(kl_divergence, q=Q[0]),
        partial(kl_divergence, P[0]),
        partial(log_loss, [0, 2]),
    ],
)
def test_zeros_leave_derivatives_right(loss):
    logits = np.array([0.3, -np.inf, -0.4])
    step = np.array([1e-6, 0, 0])
    above, below = (loss(np.exp(x) / np.exp(x).sum()) for x in (logits + step, logits - step))
    slope = (above - below) / 2e-6
    gradient = jax.jit(jax.grad(lambda x: loss(jax.nn.softmax(x))))(logits)
    np.testing.assert_allclose(gradient, [slope, 0, -slope], rtol=1e-4)


def test_bad_values_give_nan():
    bad = np.float32([[0.5, np.nan], [1.5, -0.5], [1, 1], [0.25, 0.25]])
    assert np.isnan(jax.jit(entropy)(bad)).all()
    assert np.isnan(jax.jit(jax.grad(entropy))(bad[2])).all()
    assert np.isnan(jax.jit(kl_divergence)(np.float32([1, 0]), bad)).tolist() == [True, True, True, False]
    assert np.isnan(jax.jit(log_loss)(np.array([[-1], [2]]), bad[3])).all()


def test_concrete_jax_arrays_are_checked_and_dicts_are_traced():
    with pytest.raises(ValueError, match="p sums to 2"):
        entropy(jnp.ones(2))
    assert jax.jit(cross_entropy)({"a": 1, "b": 0}, {"b": 0.75, "a": 0.25}) == pytest.approx(2)
