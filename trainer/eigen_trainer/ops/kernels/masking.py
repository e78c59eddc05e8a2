"""Dropout in one pass. The backward pass works the mask out again, so that it is never stored."""

from typing import NamedTuple

import numpy as np
from numba import int32, njit, prange, uint64
from torch import Tensor

from eigen_trainer.ops.kernels import arrays, empty, parallel_kernel

BLOCK = 4096


class Noise(NamedTuple):
    """Fit s drops entry (i, j) if keys[s] · rows[i] · columns[j], in 32 bits, is under thresholds[s]."""

    keys: np.ndarray
    thresholds: np.ndarray
    scales: np.ndarray
    rows: np.ndarray
    columns: np.ndarray

    @classmethod
    def open(cls, fits: int, rows: np.ndarray, columns: np.ndarray) -> Noise:
        """Those that drop nothing."""
        zeros = np.zeros(fits, np.int32)
        return cls(zeros, zeros, np.ones(fits, np.float32), rows, columns)

    def of(self, fit: int) -> Noise:
        return Noise(self.keys[fit:], self.thresholds[fit:], self.scales[fit:], self.rows, self.columns)


def drop(x: Tensor, masks: Noise, gate: Tensor | None = None) -> Tensor:
    """(S, rows, columns): the masked entries zeroed and the rest rescaled. Those whose `gate` is not positive
    are zeroed too."""
    out = empty(len(masks.keys), *x.shape[-2:])
    flat = (each.reshape(-1, out[0].numel() or 1) for each in arrays(x, x if gate is None else gate, out))
    _drop(masks, gate is not None, *flat)
    return out


@parallel_kernel
def _drop(masks, gated, x, gate, out):  # type: ignore[no-untyped-def]
    width, blocks = len(masks.columns), -(-out.shape[1] // BLOCK)
    for task in prange(len(out) * blocks):
        s, low = np.int64(task) // blocks, np.int64(task) % blocks * BLOCK
        high = min(low + BLOCK, out.shape[1])
        drop_range(x[s % len(x)], gate[s % len(x)], out[s], low, high, width, gated, masks, s)


@njit(inline="always")
def drop_range(x, gate, out, low, high, width, gated, masks, s):  # type: ignore[no-untyped-def]
    """The entries `low` to `high` of flat matrices with rows of `width`."""
    threshold, scale, columns = masks.thresholds[s], masks.scales[s], masks.columns
    for row in range(low // width, -(-high // width)):
        key, start = int32(masks.keys[s] * masks.rows[row]), row * width
        for j in range(uint64(max(low - start, 0)), uint64(min(high - start, width))):
            i = uint64(start) + j
            value = x[i] * scale
            dropped = (int32(key * columns[j]) < threshold) | (gated & (gate[i] <= 0))
            out[i] = np.float32(0) if dropped else value
