"""Any JAX function of (index, row): one hypothesis for each index."""

from __future__ import annotations

import reprlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from fractions import Fraction
from functools import cached_property
from itertools import groupby
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from occamjax.codes.inputs import NORMALISING_ERROR, non_negative
from occamjax.codes.kraft import kraft_sum
from occamjax.data.layout import Layout
from occamjax.data.sample import Sample
from occamjax.hypotheses.groups import hopeful
from occamjax.hypotheses.listed import MAX_SIZE, ListedHypotheses, check_precision, keys_of
from occamjax.hypotheses.prior import add_up, bits_of, check_count
from occamjax.hypotheses.protocol import Charge, Jobs, Key, Screen, Space, Tile
from occamjax.kernels.indexed import Program, trace
from occamjax.kernels.tiling import Tiling
from occamjax.rules import Indexed, Rule
from occamjax.rules.indexed import row_matrix

_LENGTHS = 2**20  # of a function of the index, computed at a time
_STEP_WORK, _CELL_WORK, _LENGTH_WORK = 2**5, 2**7, 2**13
_JOB_STEPS = 2**11  # for each count of a tile


class Enumerated(ListedHypotheses, name="Enumerated"):
    """The hypotheses `row -> predict(index, row)`, for each index below `size`.

    Args:
        predict: A JAX function of an int64 scalar and one row of X. It gives a label, or the label's position
            if the labels are not numbers. It runs in 64-bit mode. A row is bool if every column is, and
            otherwise float64, or int64 if `predict` cannot take floats.
        size: How many indices there are.
        bits: Code lengths with a Kraft sum of at most 1: an array, or a JAX function of the index. By default
            each is `log2(size)`.
    """

    shrink = "lower size, or make predict cheaper"
    assumptions = (
        "The function, its constants, its size and its bits were fixed without these rows.",
        "The function is run under jax.enable_x64(True): in 32 bits its random draws and rounding differ.",
    )

    def __init__(self, predict: Callable[..., Any], size: int, bits: Any = None) -> None:
        if not callable(predict):
            raise TypeError(f"predict must be a function of (index, row); got {reprlib.repr(predict)}")
        self.predict, self.size = predict, check_count("size", size, 1, MAX_SIZE)
        self._function = _LengthFunction(bits, self.size) if callable(bits) else None
        if self._function and self.size <= _LENGTHS:
            bits, self._function = self._function.block(0), None
        self._take_bits(None if self._function else bits)
        self.uniform = bits is None
        self._last: tuple[Any, Program] | None = None

    def lengths(self, start: int, stop: int) -> np.ndarray | float:
        return self._function.lengths(start, stop) if self._function else super().lengths(start, stop)

    @property
    def included(self) -> int:
        return self._function.included if self._function else super().included

    def contents(self) -> Iterable[Any]:
        """A function can be traced only for some shape of row: here, that of the last sample that it met."""
        functions = (self._function, self._last and self._last[1])
        return [*super().contents(), *(function.digest for function in functions if function)]

    def bind(self, sample: Sample) -> Space:
        self.refuse_if_loaded()
        return _EnumeratedSpace(self, sample)

    def charges(self, rule: Rule, layout: Layout) -> list[Charge]:
        if not isinstance(rule, Indexed):
            raise ValueError("the rule is not an index of a function")
        return self.entry_charges(rule.index, rule.bits)

    def restore(self, rule: Rule) -> Rule:
        """A rule of this class with its function, which a loaded rule has lost."""
        if self._saved:
            raise ValueError(
                "a saved certificate holds no code, so it needs its class again: in Python, call "
                "verify(cert, X, y, hypotheses=Enumerated(predict, size, bits))"
            )
        if not isinstance(rule, Indexed) or not 0 <= rule.index < self.size:
            return rule
        return replace(rule, program=self.program(rule.layout))

    def program(self, layout: Layout) -> Program:
        """Traced afresh, since its constants may have changed. If nothing has, compiled code is reused."""
        for name, column in zip(layout.names, layout.columns, strict=True):
            if column.kind not in ("boolean", "numeric"):
                raise ValueError(f"predict reads numbers, but column {name!r} is {column.kind}; convert it")
        boolean = all(column.kind == "boolean" for column in layout.columns)

        def on(dtype: type) -> Program:
            row = jax.ShapeDtypeStruct((len(layout.names),), dtype)
            return Program(self.predict, self.size, layout.labels, row, layout.rows)

        try:
            program = on(bool if boolean else np.float64)
        except TypeError:  # such as a shift by a float, or a float as an index
            program = on(np.int64)
        check_precision(program.values, program.dtype, "predict")
        identity = (program.digest, program.row, layout.rows, repr(program.values))
        if self._last is None or self._last[0] != identity:
            self._last = identity, program
        return self._last[1]


class _LengthFunction:
    """Code lengths too many to hold. Their Kraft sum is checked, in one pass, before any is used."""

    def __init__(self, bits: Callable[..., Any], size: int) -> None:
        self.bits, self.size, count = bits, size, min(size, _LENGTHS)
        self._of = jax.jit(lambda first: jax.vmap(bits)(jnp.minimum(first + jnp.arange(count), size - 1)))
        self.included = size
        """Those with a finite length. It is `size` until the check, so refusing needs no pass."""
        self._held: tuple[int, np.ndarray] | None = None
        self.digest = trace(self._of, "bits")[1]

    def __reduce__(self) -> tuple[Any, ...]:
        return _LengthFunction, (self.bits, self.size)  # compiled code does not pickle

    def block(self, number: int) -> np.ndarray:
        if self._held is None or self._held[0] != number:
            with jax.enable_x64(True):
                found = np.asarray(self._of(np.int64(number * _LENGTHS)))
            if found.ndim != 1:
                raise ValueError(f"bits must give one length for an index; it gives shape {found.shape[1:]}")
            self._held = number, non_negative(found[: self.size - number * _LENGTHS], "bits")
        return self._held[1]

    def lengths(self, start: int, stop: int) -> np.ndarray:
        numbers = range(start // _LENGTHS, -(-stop // _LENGTHS))
        given = np.concatenate(
            [self.block(each)[max(start - each * _LENGTHS, 0) : stop - each * _LENGTHS] for each in numbers]
        )
        if self.excess:
            finite = np.isfinite(given)
            given[finite] = add_up(given[finite], self.excess)
        return given

    @cached_property
    def excess(self) -> float:
        """Check the Kraft sum; if rounding took it above 1, these bits are added to each length."""
        total, included = Fraction(0), 0
        for number in range(-(-self.size // _LENGTHS)):
            total += Fraction(kraft_sum(self.block(number)))
            included += int(np.isfinite(self.block(number)).sum())
            if total > 1 + NORMALISING_ERROR:
                raise ValueError(
                    f"bits has a Kraft sum of {float(total):.9g} over its first "
                    f"{min(self.size, (number + 1) * _LENGTHS):,} indices, but weights 2^-length must sum "
                    "to at most 1: lengthen them"
                )
        if not included:
            raise ValueError("bits excludes every hypothesis; give one a finite length")
        self.included = included
        return bits_of(1 / max(total, Fraction(1)))


class _EnumeratedSpace(Space):
    def __init__(self, listed: Enumerated, sample: Sample) -> None:
        super().__init__(sample)
        self.listed, self.program = listed, listed.program(sample.layout)
        self.matrix = row_matrix(sample.table, sample.layout, self.program.row.dtype)

    @property
    def size(self) -> int:
        return self.listed.included

    @property
    def work(self) -> int:
        counting = self.sample.rows * (_CELL_WORK + _STEP_WORK * self.program.steps)
        return self.listed.size * (counting + (0 if self.listed.uniform else _LENGTH_WORK))

    def rule(self, key: Key) -> Rule:
        return Indexed(key[0], self.listed.length(key[0]), self.sample.layout, self.program)

    def predictions(self, keys: Sequence[Key]) -> np.ndarray:
        height, found = self.program.height, []
        for block, same in groupby(keys, lambda key: key[0] // height):
            found.append(self.program.codes(block * height, self.matrix)[[key[0] % height for key in same]])
        return np.concatenate(found)

    def tiles(self, tiling: Tiling) -> Jobs:
        return self._jobs(None, tiling)

    def contenders(self, screen: Screen, tiling: Tiling) -> Jobs:
        return self._jobs(screen, tiling)

    def _jobs(self, screen: Screen | None, tiling: Tiling) -> Jobs:
        """A job is a few blocks of indices on all the rows."""
        listed, height = self.listed, self.program.height
        indices = min(8 * tiling.tile, _JOB_STEPS * tiling.tile // (self.sample.rows * self.program.steps))
        span = height * min(max(indices // height, 1), -(-listed.size // height))
        count = self.program.counter(self.matrix, self.sample.codes, tiling)

        def run(job: int) -> Tile:
            start, stop = job * span, min((job + 1) * span, listed.size)
            bits = listed.lengths(start, stop)
            if screen and not screen.admits(np.zeros(1, int), np.min(bits), 0).any():
                return Tile.of([])
            errors, floors = count(start + np.arange(0, span, height))
            if floors.min() < 0:
                self._refuse_strays(start, errors.ravel()[: stop - start], bits)
            if not screen:
                return listed.tile(start, errors.ravel()[: stop - start])
            return _contenders(screen, start, errors.ravel()[: stop - start], floors, bits, height)

        return Jobs(-(-listed.size // span), run)

    def _refuse_strays(self, start: int, errors: np.ndarray, bits: np.ndarray | float) -> None:
        """The rule's own message names the row. An excluded index may give anything."""
        for place in np.flatnonzero((errors < 0) & np.isfinite(bits))[:1].tolist():
            self.rule((start + place,)).predict(self.sample.table)
            raise RuntimeError(f"predict gave different results for index {start + place} on the same rows")


def _contenders(
    screen: Screen, start: int, errors: np.ndarray, floors: np.ndarray, bits: np.ndarray | float, height: int
) -> Tile:
    """Of a job's indices, from the blocks whose fewest errors could matter."""
    firsts, each = np.arange(0, len(errors), height), np.broadcast_to(bits, errors.shape)
    if np.ndim(bits):
        cheapest, dearest = np.minimum.reduceat(each, firsts), np.maximum.reduceat(each, firsts)
    else:
        cheapest = dearest = each[firsts]
    opened = firsts[hopeful(screen, floors[: len(firsts)], cheapest, dearest)]
    places = (opened[:, None] + np.arange(height)).ravel()
    places = places[places < len(errors)]
    places = places[hopeful(screen, errors[places], each[places], each[places])]
    return Tile(errors[places], each[places], 0, lambda kept: keys_of(start + places[kept]))
