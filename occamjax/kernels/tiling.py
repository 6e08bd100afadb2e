"""How counting is cut up and placed: the size of a tile, the form of the kernel, the devices."""

from __future__ import annotations

import numbers
import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from occamjax.kernels.pairs import KERNELS

_CPU_TILE = 2**17  # its counts stay in a core's cache
_BYTES_A_COUNT = 2**11  # of device memory: the operands, the counts and the work on them, with room to spare


@dataclass(frozen=True)
class Tiling:
    """No choice made here changes a result. Hashable, so it can be a static argument of `jit`."""

    tile: int
    """About how many counts one call to the devices makes."""
    kernel: str
    devices: tuple[Any, ...]

    @classmethod
    def choose(cls, tile: int | None = None, kernel: str | None = None) -> Tiling:
        """The caller's choices, and the platform's defaults for the rest."""
        devices = tuple(jax.local_devices())
        on_cpu = devices[0].platform == "cpu"
        kernel = kernel or os.environ.get("OCCAMJAX_KERNEL") or ("popcount" if on_cpu else "matmul")
        if kernel not in KERNELS:
            raise ValueError(f"kernel must be one of {', '.join(KERNELS)}; got {kernel!r}")
        if tile is None:
            memory = (devices[0].memory_stats() or {}).get("bytes_limit", 0)
            tile = max(_CPU_TILE, memory // _BYTES_A_COUNT)
        elif isinstance(tile, bool) or not isinstance(tile, numbers.Integral) or tile < 1:
            raise ValueError(f"tile must be a whole number, at least 1; got {tile!r}")
        return cls(int(tile), kernel, devices)

    def even(self, size: int) -> int:
        """The least length from `size` up that gives every device an even share."""
        step = 2 * len(self.devices)
        return -(-size // step) * step

    def spread(self, count: Callable[..., Any]) -> Callable[..., Any]:
        """`count`, with the leading axis of its first argument and of its results split over the devices."""
        if len(self.devices) == 1:
            return count
        mesh = Mesh(np.array(self.devices), ("tile",))

        def on_devices(split: Any, *shared: Any) -> Any:
            specs = (PartitionSpec("tile"), *(PartitionSpec() for _ in shared))
            return jax.shard_map(
                count, mesh=mesh, in_specs=specs, out_specs=PartitionSpec("tile"), check_vma=False
            )(split, *shared)

        return on_devices

    def put(self, arrays: Any) -> Any:
        """A tree of arrays that many tiles read, copied once to every device."""
        if len(self.devices) == 1:
            return jax.device_put(arrays)
        return jax.device_put(arrays, NamedSharding(Mesh(np.array(self.devices), ("tile",)), PartitionSpec()))
