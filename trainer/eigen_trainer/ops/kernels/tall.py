"""Products of a tall matrix U with many narrow signals, reading U once and in place.

BLAS first repacks U, which costs more than the arithmetic when there are only a few classes, and it cannot
leave out the rows that a signal does not score. Here a block of rows stays in the cache while each signal
takes the rows and columns that it needs. A signal's result does not depend on the others in the batch.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

import numba
import numpy as np
import torch
from numba import prange
from torch import Tensor
from torch.nn.functional import pad

from eigen_storage.system import simd
from eigen_storage.system.simd import ACCUMULATORS, LANES
from eigen_trainer.ops.kernels import empty, parallel_kernel, thread_count

BLOCK = 128


@dataclass(frozen=True)
class Tile:
    """Part of U, and where its first entry lies."""

    row: int
    column: int
    data: np.ndarray


@dataclass(frozen=True)
class RowLists:
    """The rows that each of S signals uses. With fewer lists than signals, the lists repeat."""

    index: np.ndarray
    """(S, n + 2 BLOCK) int32: the rows in order, then padding for prefetches to read."""
    before: np.ndarray
    """(S, n + 1) int32: how many of them precede each row."""

    @classmethod
    def of(cls, masks: np.ndarray) -> RowLists:
        index = np.pad(np.argsort(~masks, axis=1, kind="stable"), ((0, 0), (0, 2 * BLOCK)))
        before = np.pad(masks.cumsum(axis=1), ((0, 0), (1, 0)))
        return cls(index.astype(np.int32), before.astype(np.int32))


def project(
    tiles: Sequence[Tile], widths: np.ndarray, rows: RowLists, signals: Tensor, columns: int
) -> Tensor:
    """ZᵀU for each signal Z, (S, n, C) → (S, C, columns). Signal s uses `widths[t, s]` columns of tile t."""
    count, _, classes = signals.shape
    group, spare = _grouping(classes)
    z = (pad(signals, (0, spare)) if spare else signals.contiguous()).numpy()
    sums = torch.zeros(thread_count(), count, classes + spare, columns)
    for tile, width in _needed(tiles, widths):
        kernel = _projector(group, tile.data.dtype.name)
        kernel(tile.data, tile.row, tile.column, width, rows.index, rows.before, z, sums.numpy())
    return sums.sum(0)[:, :classes]


def expand(tiles: Sequence[Tile], widths: np.ndarray, rows: RowLists, weights: Tensor) -> Tensor:
    """UWᵀ for each W, (S, C, columns) → (S, n, C). Rows that a signal does not use are 0."""
    count, classes, columns = weights.shape
    group, spare = _grouping(classes)
    # An odd number of cache lines per row, or all rows would compete for one set of the cache.
    w = pad(weights, (0, (16 - columns) % 32, 0, spare)).contiguous().numpy()
    out = empty(count, rows.before.shape[1] - 1, classes + spare).zero_()
    parts = thread_count()
    for tile, width in _needed(tiles, widths):
        kernel = _expander(group, tile.data.dtype.name)
        kernel(tile.data, tile.row, tile.column, width, rows.index, rows.before, w, out.numpy(), parts)
    return out[:, :, :classes]


def _needed(tiles: Sequence[Tile], widths: np.ndarray) -> list[tuple[Tile, np.ndarray]]:
    return [(tiles[t], widths[t]) for t in np.flatnonzero(widths.max(axis=1)).tolist()]


def _grouping(classes: int) -> tuple[int, int]:
    """How many classes share a register tile, and how many must be added to fill the last tile."""
    # A pass over U for one group costs about as much as one more class in it.
    group = min(range(1, ACCUMULATORS // 4 + 2), key=lambda size: -(-classes // size) * (size + 1))
    return group, -classes % group


def _compiled(group: int, dtype: str, *rest: numba.types.Type) -> Callable[[Callable], Callable[..., None]]:
    """One compilation serves tiles that are read-only or not, and contiguous or not."""
    tile, rows = numba.types.Array(getattr(numba, dtype), 2, "A", readonly=True), numba.int32[:, ::1]
    first, widths, signals = numba.int64, numba.int64[::1], numba.float32[:, :, ::1]
    signature = (tile, first, first, widths, rows, rows, signals, *rest)

    def compile_kernel(kernel: Callable) -> Callable[..., None]:
        # A cache file of its own: in a shared one, two processes could swap their variants.
        kernel.__qualname__ += f"_{group}_{dtype}"
        return parallel_kernel(kernel, signature)

    return compile_kernel


@cache
def _projector(group: int, dtype: str) -> Callable[..., None]:
    wide = min(8, 1 << (ACCUMULATORS // group).bit_length() - 1)

    @_compiled(group, dtype, numba.float32[:, :, :, ::1])
    def kernel(u, row, column, widths, index, before, z, sums):  # type: ignore[no-untyped-def]
        parts = len(sums)
        for part in prange(parts):
            first, last = row + len(u) * part // parts, row + len(u) * (part + 1) // parts
            for start in range(first, last, BLOCK):
                for s in range(len(z)):
                    own = s % len(index)
                    low, high = before[own, start], before[own, min(start + BLOCK, last)]
                    for c in range(0, z.shape[2], group):
                        for j in range(0, widths[s], wide * LANES):
                            at, valid = (part, s, c, column + j), widths[s] - j
                            block = simd.load(sums, at, wide, valid, group)
                            for t in range(np.uint64(low), np.uint64(high)):
                                i = index[own, t]
                                simd.prefetch(u, (index[own, t + np.uint64(high - low)] - row, j), wide, 2)
                                vectors = simd.load(u, (i - row, j), wide, valid)
                                block = simd.outer_items(z, (s, i, c), 1, vectors, block)
                            simd.store(sums, at, block, valid, group)

    return kernel


@cache
def _expander(group: int, dtype: str) -> Callable[..., None]:
    tall = min(4, ACCUMULATORS // group)
    size = tall * group

    @_compiled(group, dtype, numba.float32[:, :, ::1], numba.int64)
    def kernel(u, row, column, widths, index, before, w, out, parts):  # type: ignore[no-untyped-def]
        for part in prange(parts):
            dots = np.empty(2 * ACCUMULATORS, np.float32)
            first, last = row + len(u) * part // parts, row + len(u) * (part + 1) // parts
            for start in range(first, last, BLOCK):
                for s in range(len(w)):
                    own, width = s % len(index), widths[s]
                    low, high = before[own, start], before[own, min(start + BLOCK, last)]
                    whole = width - width % LANES
                    for c in range(0, w.shape[1] if width else 0, group):
                        for t in range(low, high, tall):
                            rows = simd.pick(index, (own, t), high - 1, tall)
                            soon = simd.pick(index, (own, t + 2 * tall), t + 3 * tall, tall)
                            block = simd.zeros(w, size)
                            for j in range(0, whole, LANES):
                                for r in range(tall):
                                    simd.prefetch(u, (soon[r] - row, j), 1, 2)
                                weights = simd.load(w, (s, c, column + j), 1, LANES, group)
                                block = simd.outer(simd.gather(u, (-row, j), rows, LANES), weights, block)
                            if whole < width:
                                weights = simd.load(w, (s, c, column + whole), 1, width - whole, group)
                                vectors = simd.gather(u, (-row, whole), rows, width - whole)
                                block = simd.outer(vectors, weights, block)
                            simd.store(dots, (0,), simd.totals(block), 2 * ACCUMULATORS)
                            for r in range(min(tall, high - t)):
                                at = (s, index[own, t + r], c)
                                simd.add_items(out, at, dots, r * group, group)

    return kernel
