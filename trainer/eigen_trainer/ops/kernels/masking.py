"""Dropout from a hash of each entry's position, many times faster than torch's CPU generator.

The backward pass computes the mask again from the same key, so that it is never stored.
"""

from typing import NamedTuple

import numpy as np
import torch
from numba import njit, prange, uint32
from torch import Tensor

from eigen_trainer.ops.kernels import arrays, empty, parallel_kernel

BLOCK = 4096


class Mask(NamedTuple):
    threshold: int
    """An entry is dropped if its 32-bit hash is lower."""
    scale: float
    key: int

    @classmethod
    def draw(cls, rate: float) -> Mask:
        """Takes one number from torch's generator, unless there is nothing to drop."""
        return cls(int(rate * 2**32), 1 / (1 - rate), int(torch.randint(2**63 - 1, ())) if rate else 0)


def drop(x: Tensor, mask: Mask, gate: Tensor | None = None) -> Tensor:
    """Zero the masked entries and rescale the rest. Those whose `gate` is not positive are zeroed too."""
    out = empty(*x.shape)
    _drop(mask, gate is not None, *(each.reshape(-1) for each in arrays(x, x if gate is None else gate, out)))
    return out


@parallel_kernel
def _drop(mask, gated, x, gate, out):  # type: ignore[no-untyped-def]
    for block in prange(-(-len(x) // BLOCK)):
        low = np.int64(block) * BLOCK
        drop_range(x, gate, out, low, min(low + BLOCK, len(x)), gated, mask)


@njit(inline="always")
def drop_range(x, gate, out, low, high, gated, mask):  # type: ignore[no-untyped-def]
    scale = np.float32(mask.scale)
    for i in range(np.uint64(low), np.uint64(high)):
        value = x[i] * scale
        out[i] = np.float32(0) if is_dropped(i, mask) | (gated & (gate[i] <= 0)) else value


@njit(inline="always")
def is_dropped(i, mask):  # type: ignore[no-untyped-def]
    # A Weyl sequence through MurmurHash3's finaliser. The casts keep the vector lanes 32 bits wide.
    h = uint32(uint32(i) * uint32(0x9E3779B9) + uint32(mask.key))
    h = uint32(uint32(h ^ (h >> uint32(16))) * uint32(0x85EBCA6B))
    h = uint32(uint32(h ^ (h >> uint32(13)) ^ uint32(mask.key >> 32)) * uint32(0xC2B2AE35))
    return h < uint32(mask.threshold)
