"""The pair-count kernel: for every row of `a` and every row of `b`, how many bits they share."""

from __future__ import annotations

import jax
import jax.numpy as jnp
from jax import lax

KERNELS = ("popcount", "matmul")


def pair_counts(a: jax.Array, b: jax.Array, kernel: str = "popcount") -> jax.Array:
    """`popcount(a[i] & b[j])` as int32 (..., A, B), from words (..., A, W) and (..., B, W).

    Call it inside `jit`. A and B are even, and W comes from `packing.word_count`.
    """
    # Without the barrier XLA folds whatever made the operands into the inner loop, and repeats it there.
    a, b = lax.optimization_barrier((a, b))
    return _by_matmul(a, b) if kernel == "matmul" else _by_popcount(a, b)


def _by_popcount(a: jax.Array, b: jax.Array) -> jax.Array:
    # One `reduce` over several operands becomes one vectorised loop that reuses its loads; a plain
    # `sum` of one broadcast popcount is many times slower.
    shared = [half[..., :, None, :] & b[..., None, :, :] for half in jnp.split(a, 2, axis=-2)]
    sums = lax.reduce(
        tuple(lax.population_count(words) for words in shared),
        (jnp.uint32(0),) * len(shared),
        lambda left, right: tuple(x + y for x, y in zip(left, right, strict=True)),
        (a.ndim,),
    )
    return jnp.concatenate(sums, axis=-2).astype(jnp.int32)


def _by_matmul(a: jax.Array, b: jax.Array) -> jax.Array:
    """For tensor cores: bits as int8, summed in int32, so the product is exact."""

    def spread(words: jax.Array) -> jax.Array:
        bits = (words[..., None] >> jnp.arange(32, dtype=jnp.uint32)) & jnp.uint32(1)
        return bits.astype(jnp.int8).reshape(*words.shape[:-1], -1)

    return jnp.einsum("...ar,...br->...ab", spread(a), spread(b), preferred_element_type=jnp.int32)
