"""The scores of every cell of a subset of literals: a block of prefixes against a block of last literals.

A subset of k literals cuts the rows into 2^k cells. Cell c has literal j false if bit `k - 1 - j` of c is
set, so cell 0 is where they all hold.
"""

from __future__ import annotations

from functools import partial
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np

from occamjax.kernels.fused import fold, reduce_last, stack
from occamjax.kernels.scores import mask_scores, pair_scores
from occamjax.kernels.tiling import Tiling

NO_RULE = np.iinfo(np.int32).max


class Variants(Protocol):
    """The rules on one subset. Equal objects share one compiled program.

    Scores are (labels, cells, ...), and `xp` is NumPy or JAX's.
    """

    @property
    def count(self) -> int: ...

    def gains(self, xp: Any, scores: Any) -> Any:
        """(variants, ...): for each, the sum over the cells of the score of the label that it gives."""

    def best_gain(self, xp: Any, scores: Any) -> Any:
        """The largest of `gains`."""

    def best_variant(self, scores: np.ndarray) -> int:
        """The first variant with the largest gain, for the scores (labels, cells) of one subset."""


class Lasts(NamedTuple):
    """A block of last literals."""

    words: Any  # (parts, B, W)
    scores: Any  # (labels, B)
    index: Any  # (B,), -1 for padding


class Prefixes(NamedTuple):
    """A block of prefixes; every array leads with the prefix, so that devices can share them out."""

    masks: Any  # (P, parts, cells - 1, W): the last cell is what the others leave
    scores: Any  # (P, labels, cells)
    largest: Any  # (P,) the prefix's last literal; NO_RULE for padding


def cell_masks(xp: Any, words: Any, everything: Any) -> Any:
    """The masks (parts, ..., 2^k, W) of the cells of literals (parts, ..., k, W)."""
    masks = xp.broadcast_to(
        everything.reshape(len(everything), *(1,) * (words.ndim - 2), -1),
        (*words.shape[:-2], 1, words.shape[-1]),
    )
    for place in range(words.shape[-2]):
        literal = words[..., place : place + 1, :]
        masks = xp.stack([masks & literal, masks & ~literal], axis=-2).reshape(
            *masks.shape[:-2], -1, words.shape[-1]
        )
    return masks


@jax.jit
def prepare(words: jax.Array, largest: jax.Array, everything: jax.Array, first: jax.Array | None) -> Prefixes:
    """From the words (parts, P, k - 1, W) of the prefixes' literals."""
    masks = cell_masks(jnp, words, everything)
    return Prefixes(masks[:, :, :-1].swapaxes(0, 1), mask_scores(masks, first).swapaxes(0, 1), largest)


def _cell_scores(prefixes: Prefixes, lasts: Lasts, first: jax.Array | None, kernel: str) -> jax.Array:
    count, parts, known, width = prefixes.masks.shape
    masks = prefixes.masks.transpose(1, 2, 0, 3).reshape(parts, known * count, width)
    scores = pair_scores(masks, lasts.words, first, kernel).reshape(-1, known, count, len(lasts.index))
    rest = lasts.scores[:, None] - fold(jnp, jnp.add, scores.swapaxes(0, 1))
    if known <= 3:  # the same cells, in one pass
        few = [*(scores[:, cell] for cell in range(known)), rest]
        totals = prefixes.scores.T[..., None]
        return stack([half for c, held in enumerate(few) for half in (held, totals[c] - held)]).swapaxes(0, 1)
    holds = jnp.concatenate([scores, rest[:, None]], axis=1)
    fails = prefixes.scores.transpose(1, 2, 0)[..., None] - holds
    return jnp.stack([holds, fails], axis=2).reshape(len(holds), -1, *holds.shape[2:])


@partial(jax.jit, static_argnames=("variants", "tiling"))
def all_errors(
    prefixes: Prefixes,
    lasts: Lasts,
    first: jax.Array | None,
    baseline: jax.Array,
    variants: Variants,
    tiling: Tiling,
) -> jax.Array:
    """The errors (P, B, rules) of every rule on every subset; as int16, half the traffic, if they fit."""
    parts, _, width = lasts.words.shape
    dtype = jnp.int16 if 32 * parts * width <= np.iinfo(np.int16).max else jnp.int32

    def count(prefixes: Prefixes, lasts: Lasts, first: jax.Array | None, baseline: jax.Array) -> jax.Array:
        errors = baseline - variants.gains(jnp, _cell_scores(prefixes, lasts, first, tiling.kernel))
        return jnp.moveaxis(errors.astype(dtype), 0, -1)

    return tiling.spread(count)(prefixes, lasts, first, baseline)


@partial(jax.jit, static_argnames=("variants", "tiling"))
def fewest_errors(
    prefixes: Prefixes,
    lasts: Lasts,
    first: jax.Array | None,
    baseline: jax.Array,
    variants: Variants,
    tiling: Tiling,
) -> tuple[jax.Array, jax.Array]:
    """The errors (P, B) of the best rule on every subset, and each prefix's fewest."""

    def count(prefixes: Prefixes, lasts: Lasts, first: jax.Array | None, baseline: jax.Array) -> Any:
        errors = baseline - variants.best_gain(jnp, _cell_scores(prefixes, lasts, first, tiling.kernel))
        errors = jnp.where(lasts.index > prefixes.largest[:, None], errors, NO_RULE)
        return errors, reduce_last(errors, NO_RULE, jnp.minimum)

    return tiling.spread(count)(prefixes, lasts, first, baseline)
