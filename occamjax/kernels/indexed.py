"""A user's function of (index, row), over blocks of indices and rows.

It runs in 64 bits, so neither an index nor a value is narrowed. A block's shape depends only on the function
and the sample's shape, and counting and predicting use the same block, so they round alike and agree.
"""

from __future__ import annotations

import hashlib
import math
import numbers
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from occamjax.kernels.packing import bucket
from occamjax.kernels.tiling import Tiling

_BLOCK_VALUES = 2**21  # in the largest array that the function makes for a block
_BLOCK_CELLS = 2**17
_BLOCK_ROWS = 2**10
_STRAY = 2 * _BLOCK_ROWS  # marks a prediction that is no label, in a block's count of errors
_CALLBACKS = ("pure_callback", "io_callback", "buffer_callback")


def trace(function: Callable[..., Any], name: str, *others: jax.ShapeDtypeStruct) -> tuple[Any, bytes]:
    """A function of an index as it stands now, and a digest of what it computes, constants included."""
    with jax.enable_x64(True):
        # A function of our own, since JAX would take the user's for unchanged if it had traced it before.
        traced = jax.jit(lambda *given: function(*given)).trace(jax.ShapeDtypeStruct((), np.int64), *others)
        if any(equation.primitive.name in _CALLBACKS for equation in _equations(traced.jaxpr)):
            raise ValueError(
                f"{name} calls back into Python, so a checkpoint could not tell it from another function. "
                "Write it in JAX, or work out its results beforehand and use Predictions"
            )
        return traced, hashlib.sha256(traced.lower().as_text().encode()).digest()


class Program:
    """`predict` on rows of one shape and type, giving positions in `labels`."""

    def __init__(
        self,
        predict: Callable[..., Any],
        size: int,
        labels: Sequence[Any],
        row: jax.ShapeDtypeStruct,
        rows: int,
    ) -> None:
        self.predict, self.size, self.row = predict, size, row
        self._arguments = predict, size, labels, row, rows
        numeric = all(isinstance(label, numbers.Real) for label in labels)
        self.values = tuple(labels if numeric else range(len(labels)))
        """What `predict` gives for each label."""
        traced, self.digest = trace(predict, "predict", row)
        if getattr(result := traced.out_info, "shape", None) not in ((), (1,)):
            raise ValueError(f"predict must give one label for an index and a row; it gives {result}")
        self.dtype = result.dtype
        made = (variable.aval for equation in _equations(traced.jaxpr) for variable in equation.outvars)
        sizes = [1, *(math.prod(getattr(array, "shape", ())) for array in made)]
        self.steps = sum(sizes)
        """About how many values one prediction computes."""
        cells = bucket(min(_BLOCK_CELLS, _BLOCK_VALUES // max(sizes)), 16)
        self.width = min(bucket(rows), _BLOCK_ROWS, cells // 2)
        self.height = min(cells // self.width, bucket(size))
        self._codes = jax.jit(self._block)
        self._errors = jax.jit(self._count, static_argnames="tiling")

    def __reduce__(self) -> tuple[Any, ...]:
        return Program, self._arguments  # compiled code does not pickle

    def blocks(self, values: np.ndarray) -> np.ndarray:
        """`values` (rows, ...) as (blocks, width, ...), the last row repeated to fill them."""
        padding = [(0, -len(values) % self.width)] + [(0, 0)] * (values.ndim - 1)
        padded = np.pad(values, padding, "edge")
        return padded.reshape(len(padded) // self.width, self.width, *values.shape[1:])

    def codes(self, first: int, matrix: np.ndarray) -> np.ndarray:
        """The labels (height, rows) that the block of indices from `first` gives; -1 for no label."""
        return np.concatenate(list(self._each_block(first, matrix)), axis=1)[:, : len(matrix)]

    def codes_of(self, index: int, matrix: np.ndarray) -> np.ndarray:
        place = index % self.height
        found = [codes[place].copy() for codes in self._each_block(index - place, matrix)]
        return np.concatenate([*found, np.zeros(0, np.int16)])[: len(matrix)]

    def counter(self, matrix: np.ndarray, truth: np.ndarray, tiling: Tiling) -> Callable[[np.ndarray], Any]:
        """From the first indices of blocks to their errors (blocks, height) and each block's fewest.

        The errors of an index that gives something other than a label are -1.
        """
        real = np.arange(-(-len(truth) // self.width) * self.width).reshape(-1, self.width) < len(truth)
        with jax.enable_x64(True):
            shared = tiling.put((self.blocks(matrix), self.blocks(truth.astype(np.int16)), real))

        def count(firsts: np.ndarray) -> Any:
            padded = np.resize(firsts, -(-len(firsts) // len(tiling.devices)) * len(tiling.devices))
            with jax.enable_x64(True):
                return [np.asarray(part)[: len(firsts)] for part in self._errors(padded, shared, tiling)]

        return count

    def _each_block(self, first: int, matrix: np.ndarray) -> Iterator[np.ndarray]:
        for rows in self.blocks(matrix):
            with jax.enable_x64(True):
                codes = np.asarray(self._codes(np.int64(first), rows))
            yield codes

    def _block(self, first: jax.Array, rows: jax.Array) -> jax.Array:
        indices = jnp.minimum(first + jnp.arange(self.height, dtype=np.int64), self.size - 1)
        given = jax.vmap(lambda index: jax.vmap(partial(self.predict, index))(rows))(indices)
        given = given.reshape(self.height, self.width)
        codes = jnp.full(given.shape, -1, np.int16)
        for code, value in enumerate(self.values):
            codes = jnp.where(_equals(given, value), np.int16(code), codes)
        return lax.optimization_barrier(codes)

    def _count(self, firsts: jax.Array, shared: Any, tiling: Tiling) -> Any:
        def count(firsts: jax.Array, shared: Any) -> Any:
            def of_block(first: jax.Array) -> jax.Array:
                def add(errors: jax.Array, block: Any) -> tuple[jax.Array, None]:
                    rows, truth, real = block
                    codes = self._block(first, rows)
                    more = jnp.where(codes < 0, np.int32(_STRAY), (codes != truth) & real).sum(1, np.int32)
                    return jnp.where((errors < 0) | (more >= _STRAY), -1, errors + more), None

                return lax.scan(add, jnp.zeros(self.height, np.int32), shared)[0]

            errors = lax.map(of_block, firsts)
            return errors, errors.min(1)

        return tiling.spread(count)(firsts, shared)


def _equals(given: jax.Array, label: Any) -> jax.Array:
    """A float is compared in its own type; a narrow integer is widened first, lest the label wrap round."""
    if jnp.issubdtype(given.dtype, jnp.floating):
        return given == float(label)
    return given.astype(np.int64) == label


def _equations(jaxpr: Any) -> Iterator[Any]:
    """Every step of a jaxpr, those of the functions that it calls included."""
    for equation in jaxpr.eqns:
        yield equation
        for value in equation.params.values():
            for inner in value if isinstance(value, tuple) else (value,):
                if hasattr(inner, "eqns"):
                    yield from _equations(inner)
