"""Dropout in one pass. The backward pass works the mask out again, so that it is never stored."""

from typing import NamedTuple

import numpy as np
from numba import int32, njit, prange, uint64
from torch import Tensor

from eigen_storage.system import simd
from eigen_storage.system.simd import LANES
from eigen_trainer.ops.kernels import arrays, empty, parallel_kernel
from eigen_trainer.ops.kernels.blocks import ALL, inner, parts_of_each


class Noise(NamedTuple):
    """Mask s drops entry (i, j) if keys[s] · rows[i] · columns[j], in 32 bits, is under thresholds[s]."""

    keys: np.ndarray
    thresholds: np.ndarray
    scales: np.ndarray
    rows: np.ndarray
    columns: np.ndarray

    @classmethod
    def open(cls, count: int, rows: np.ndarray, columns: np.ndarray) -> Noise:
        """Those that drop nothing."""
        return cls(
            np.zeros(count, np.int32), np.zeros(count, np.int32), np.ones(count, np.float32), rows, columns
        )


def drop(x: Tensor, masks: Noise, gate: Tensor | None = None) -> Tensor:
    """(S, rows, columns): the masked entries zeroed and the rest rescaled. Those whose `gate` is not positive
    are zeroed too."""
    out = empty(len(masks.keys), *x.shape[-2:])
    stacks = (each if each.ndim == 3 else each[None] for each in arrays(x, x if gate is None else gate, out))
    _drop(parts_of_each(len(out)), masks, gate is not None, *stacks)
    return out


@parallel_kernel
def _drop(parts, masks, gated, x, gate, out):  # type: ignore[no-untyped-def]
    fits, rows, width = out.shape
    for task in prange(fits * parts):
        s, part = divmod(np.int64(task), parts)
        low, high, own = rows * part // parts, rows * (part + 1) // parts, s % len(x)
        drop_rows(width, masks, s, low, x[own, low:], gate[own, low:], gated, out[s, low:high])


@inner
def drop_rows(width, masks, s, low, x, gate, gated, out):  # type: ignore[no-untyped-def]
    """Fill `out`, whose first row is the mask's row `low`. It may be x itself."""
    key, threshold, scale, columns = masks.keys[s], masks.thresholds[s], masks.scales[s], masks.columns
    edge, zero = width & -LANES, simd.zeros(out, 1)
    for i in range(len(out)):
        factor = int32(key * masks.rows[low + i])
        for j in range(0, edge, LANES):
            block = simd.madd(scale, simd.load(x, (i, j), 1, ALL), zero)
            if gated:
                block = simd.where_positive(simd.load(gate, (i, j), 1, ALL), block)
            if key:
                block = simd.where_reaching(factor, simd.load(columns, (j,), 1, ALL), threshold, block)
            simd.store(out, (i, j), block, ALL)
        for k in range(uint64(edge), uint64(width)):
            shut = (int32(factor * columns[k]) < threshold) | (gated & (gate[i, k] <= 0))
            out[i, k] = x[i, k] * (np.float32(0) if shut else scale)


@njit
def kept_entries(masks, s, rows, room):  # type: ignore[no-untyped-def]
    """Some rows of a CSR matrix without their dropped entries, which are the columns of the mask."""
    if not masks.keys[s]:
        return rows
    (indptr, indices, values), (starts, places, left, flags) = rows, room
    factor, threshold, scale = int32(masks.keys[s] * masks.rows[0]), masks.thresholds[s], masks.scales[s]
    starts[0], count, columns = 0, uint64(0), masks.columns[indptr[0] : indptr[-1]]
    for k in range(len(columns)):
        flags[k] = int32(factor * columns[k]) >= threshold
    first = uint64(indptr[0])
    for i in range(1, len(indptr)):
        for p in range(uint64(indptr[i - 1]), uint64(indptr[i])):
            kept = flags[p - first]
            places[count], left[count] = indices[p], values[p] * scale
            count += uint64(kept)  # a branch would be guessed wrong
        starts[i] = count
    return starts[: len(indptr)], places[:count], left
