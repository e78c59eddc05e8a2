"""Dropout from a hash of each entry's position, many times faster than torch's CPU generator.

The backward pass computes the mask again from the same key, so that it is never stored.
"""

import numpy as np
from numba import njit, prange, uint32
from torch import Tensor

from trainer.kernels import empty


def drop(x: Tensor, rate: float, key: int, gate: Tensor | None = None) -> Tensor:
    """Zero a share `rate` of x and rescale the rest. Entries whose `gate` is not positive are zeroed too."""
    out = empty(*x.shape)
    flat = (part.detach().contiguous().view(-1).numpy() for part in (x, x if gate is None else gate, out))
    _drop(*flat, gate is not None, int(rate * 2**32), np.float32(1 / (1 - rate)), key % 2**32, key >> 32)
    return out


@njit(parallel=True, cache=True, nogil=True)
def _drop(x, gate, out, gated, threshold, scale, offset, salt):  # type: ignore[no-untyped-def]
    for i in prange(len(x)):
        # A Weyl sequence through MurmurHash3's finaliser. The casts keep the vector lanes 32 bits wide.
        h = uint32(uint32(i) * uint32(0x9E3779B9) + uint32(offset))
        h = uint32(uint32(h ^ (h >> uint32(16))) * uint32(0x85EBCA6B))
        h = uint32(uint32(h ^ (h >> uint32(13)) ^ uint32(salt)) * uint32(0xC2B2AE35))
        value = x[i] * scale
        out[i] = np.float32(0) if (h < uint32(threshold)) | (gated & (gate[i] <= 0)) else value
