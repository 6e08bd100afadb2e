"""Counting parities: a transform for most subsets of a few inputs, a product for small subsets of many.

Without a screen, the jobs list every rule.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache, cached_property
from typing import Any

import numpy as np

from occamjax.hypotheses.groups import hopeful
from occamjax.hypotheses.inputs import InputSpace
from occamjax.hypotheses.protocol import Jobs, Key, Screen, Tile
from occamjax.hypotheses.ranks import subsets_by_largest
from occamjax.hypotheses.sized import label_pairs
from occamjax.kernels import parities
from occamjax.kernels.packing import bucket, pad, word_count
from occamjax.kernels.tiling import Tiling

_LANE_BITS = 6  # the lanes of a transform fill a few vectors
_MOST_LOWERS = 2**13
_MOST_WORDS = 2**22  # in a table of lowers or a block of uppers


class _Counting:
    def __init__(self, space: InputSpace) -> None:
        self.space, self.inputs, self.rows = space, space.inputs, space.sample.rows
        self.parts = space.labels if space.labels > 2 else 1

    @cached_property
    def totals(self) -> np.ndarray:
        return self.inputs.rows.scores(self.inputs.rows.everything)[-self.parts :]

    def _contenders(self, screen: Screen, spectrum: np.ndarray, bits: np.ndarray) -> np.ndarray:
        return hopeful(screen, parities.fewest_errors(np, spectrum, self.totals, self.rows), bits, bits)

    def _tile(self, spectrum: np.ndarray, bits: np.ndarray, name: Callable[[int], Key]) -> Tile:
        """Every pair of labels on some subsets, from their spectra (parts, subsets)."""
        totals = self.totals[:, None]
        odd = (totals >> 1) - (spectrum >> 1)
        then, otherwise = label_pairs(self.space.labels)
        if self.parts == 1:  # the first label scores 0
            gains = np.concatenate([totals - odd, odd])
        else:
            gains = odd[then] + (totals - odd)[otherwise]

        def keys(places: np.ndarray) -> list[Key]:
            return [(*name(place // len(then)), place % len(then)) for place in places.tolist()]

        return Tile(self.inputs.rows.baseline - gains.T, bits[:, None], 0, keys)


class Transform(_Counting):
    """A subset is the number with its inputs' bits set, and a job is a range of those numbers."""

    @property
    def work(self) -> int:
        return 2 ** len(self.inputs) * (2**10 * self.parts + self.rows // 2**4)

    def subset(self, name: Key) -> list[int]:
        return [place for place in range(len(self.inputs)) if name[0] >> place & 1]

    def jobs(self, screen: Screen | None, tiling: Tiling) -> Jobs:
        count, devices = len(self.inputs), len(tiling.devices)
        values = 8 * tiling.tile // (self.parts if screen else self.space.labels**2)
        span = min(count, max(values.bit_length() - 1, 2))
        # With many rows, the histograms of many lanes would outgrow the block.
        lanes = 2 ** min(_LANE_BITS, span // 2, max(1, (2**25 // self.rows).bit_length() - 1))
        low = max(span - lanes.bit_length() + 1, count - 32)
        overheads = np.full(count + 1, np.inf)
        overheads[self.space.sizes] = self.space.code.overheads[self.space.sizes]
        low_bits, low_sizes = np.zeros(1), np.bitwise_count(np.arange(2**low))
        for bits in self.inputs.bits[:low]:
            low_bits = np.append(low_bits, low_bits + bits)
        of_size = [np.flatnonzero(low_sizes == size) for size in range(low + 1)]
        least, most = (np.array([[end(low_bits[each])] for each in of_size]) for end in (np.min, np.max))
        shared = tiling.put(self._patterns(low))

        def run(job: int) -> Tile:
            highs = np.arange(job * lanes, (job + 1) * lanes)
            chosen = highs[:, None] >> np.arange(count - low) & 1
            # (low size, lane): a rule's bits, less those of its low inputs
            base = overheads[np.arange(low + 1)[:, None] + chosen.sum(1)] + chosen @ self.inputs.bits[low:]
            cheapest = (base + least).min()
            if cheapest == np.inf or (screen and not screen.admits(np.zeros(1, int), cheapest, 0).any()):
                return Tile.of([])
            spread = pad(highs.astype(np.uint32), tiling.even(lanes)).reshape(devices, -1)
            spectra, floors = parities.transform(spread, *shared, low, tiling)
            opened = np.flatnonzero(np.isfinite(base))
            if screen:
                floors = np.concatenate(np.asarray(floors), axis=1)[:, :lanes]
                opened = hopeful(screen, floors.ravel(), (base + least).ravel(), (base + most).ravel())
            if not opened.size:
                return Tile.of([])
            groups = [(group % lanes << low) + of_size[group // lanes] for group in opened.tolist()]
            subsets = np.sort(np.concatenate(groups))
            lane, lows = np.divmod(subsets, 2**low)
            device, place = np.divmod(lane, spread.shape[1])
            spectrum = np.asarray(spectra)[device, :, lows, place].T.astype(np.int32)
            bits = base[low_sizes[lows], lane] + low_bits[lows]
            if screen:
                kept = self._contenders(screen, spectrum, bits)
                subsets, spectrum, bits = subsets[kept], spectrum[:, kept], bits[kept]
            return self._tile(spectrum, bits, lambda place: ((job * lanes << low) + int(subsets[place]),))

        return Jobs(2 ** (count - low) // lanes, run)

    def _patterns(self, low: int) -> tuple[parities.Patterns, np.ndarray, np.ndarray]:
        numbers, codes = np.zeros(self.rows, np.int64), self.space.sample.codes.astype(np.int32)
        for index in range(len(self.inputs)):
            numbers |= self.inputs.truths(np.array([index]))[0].astype(np.int64) << index
        narrowest = np.int16 if self.rows < 2**15 else np.int32
        part, sign = (0, 2 * codes - 1) if self.parts == 1 else (codes, np.ones(self.rows))
        columns = (
            (numbers % 2**low + (part << low)).astype(np.int32),
            (numbers >> low).astype(np.uint32),
            sign.astype(narrowest),
        )
        patterns = parities.Patterns(*(pad(column, 32 * word_count(self.rows)) for column in columns))
        return patterns, self.totals.astype(narrowest), np.array(self.rows, narrowest)


class Product(_Counting):
    """A subset is an *upper* part and a *lower* part, all of whose inputs come before the upper's.

    It is named (size, the upper's rank, the lower's rank). Lowers are listed by their largest input, so
    those that fit an upper are the first few; uppers likewise, from the last input back. A job is a block of
    uppers with all their lowers.
    """

    @property
    def work(self) -> int:
        count, work = len(self.inputs), 0
        for size in self.space.sizes:
            lower = self._lower_size(size)
            uppers = math.comb(count - lower, size - lower)
            work += (math.comb(count, size) + 2**7 * uppers) * (self.rows + 2**9 * self.parts)
        return work

    def subset(self, name: Key) -> list[int]:
        size, upper, lower = name
        lowers = subsets_by_largest(np.array([lower]), len(self.inputs), self._lower_size(size))
        return [*lowers[0].tolist(), *self._uppers(size, np.array([upper]))[0].tolist()]

    def jobs(self, screen: Screen | None, tiling: Tiling) -> Jobs:
        return Jobs.chain([self._jobs(size, screen, tiling) for size in self.space.sizes])

    def _jobs(self, size: int, screen: Screen | None, tiling: Tiling) -> Jobs:
        count, lower_size = len(self.inputs), self._lower_size(size)
        lower_count, upper_count = (
            math.comb(count, lower_size),
            math.comb(count - lower_size, size - lower_size),
        )
        width = min(bucket(math.isqrt(tiling.tile) // 2, 2), bucket(lower_count, 64))
        values = (
            self.parts * max(width, lower_count // 64) if screen else lower_count * self.space.labels**2 // 32
        )
        height = tiling.tile // max(values, 1)
        height = bucket(min(height, _MOST_WORDS // self.inputs.rows.everything.size, max(upper_count, 64)), 2)
        fitting = np.array([math.comb(start, lower_size) for start in range(count + 1)], np.int32)

        @cache
        def table() -> tuple[np.ndarray, list[Any], Any]:
            lowers = subsets_by_largest(np.arange(lower_count), count, lower_size)
            blocks = [
                (
                    pad(self._words(lowers[start : start + width]), width, axis=1),
                    np.arange(start, start + width, dtype=np.int32),
                )
                for start in range(0, lower_count, width)
            ]
            shared = self.inputs.rows.first, self.totals, np.int32(self.rows)
            return self.inputs.bits[lowers].sum(1), tiling.put(blocks), tiling.put(shared)

        def run(job: int) -> Tile:
            uppers = self._uppers(size, np.arange(job * height, min((job + 1) * height, upper_count)))
            upper_bits = self.space.code.overheads[size] + self.inputs.bits[uppers].sum(1)
            cheapest = upper_bits.min() + self.inputs.bits[:lower_size].sum()
            if screen and not screen.admits(np.zeros(1, int), cheapest, 0).any():
                return Tile.of([])
            lower_bits, blocks, shared = table()
            ends = fitting[uppers.min(1, initial=count)]
            padded = tiling.even(height)
            block = tiling.put((pad(self._words(uppers).swapaxes(0, 1), padded), pad(ends, padded)))
            starts = np.arange(0, ends[0], width)
            results = [parities.product(block, lowers, *shared, tiling) for lowers in blocks[: len(starts)]]
            opened = np.flatnonzero(starts < ends[:, None])
            if screen:
                floors = np.stack([np.asarray(floor)[: len(uppers)] for _, floor in results], axis=1)
                least, most = (
                    (upper_bits[:, None] + end.reduceat(lower_bits[: ends[0]], starts)).ravel()[opened]
                    for end in (np.minimum, np.maximum)
                )
                opened = opened[hopeful(screen, floors.ravel()[opened], least, most)]
            upper, number = np.divmod(opened, len(starts))
            spectra = np.empty((self.parts, len(opened), width), np.int32)
            for each in np.unique(number):
                spectra[:, number == each] = np.asarray(results[each][0])[upper[number == each]].swapaxes(
                    0, 1
                )
            group, place = np.nonzero(starts[number, None] + np.arange(width) < ends[upper, None])
            upper, lower, spectrum = upper[group], starts[number[group]] + place, spectra[:, group, place]
            bits = upper_bits[upper] + lower_bits[lower]
            if screen:
                kept = self._contenders(screen, spectrum, bits)
                upper, lower, spectrum, bits = upper[kept], lower[kept], spectrum[:, kept], bits[kept]
            return self._tile(spectrum, bits, lambda i: (size, job * height + int(upper[i]), int(lower[i])))

        return Jobs(-(-upper_count // height), run)

    def _lower_size(self, size: int) -> int:
        """Up to half of the subset, while the table of all lowers stays small."""
        lower, most = 1, min(_MOST_LOWERS, 32 * _MOST_WORDS // self.rows)
        while lower < size // 2 and math.comb(len(self.inputs), lower + 1) <= most:
            lower += 1
        return lower

    def _uppers(self, size: int, ranks: np.ndarray) -> np.ndarray:
        count = len(self.inputs)
        return count - 1 - subsets_by_largest(ranks, count, size - self._lower_size(size))

    def _words(self, subsets: np.ndarray) -> np.ndarray:
        """Where each subset is odd, (parts, subsets, W)."""
        words = np.zeros((self.parts, len(subsets), self.inputs.rows.width), np.uint32)
        for column in subsets.T:
            words ^= self.inputs.words[:, column]
        return words
