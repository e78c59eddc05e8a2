"""Products of a tall matrix U with many narrow signals, reading U once and in place.

BLAS first repacks U, which costs more than the arithmetic when there are only a few classes, and it cannot
leave out the rows that a signal does not score. Here a block of rows stays in the cache while each signal
takes the rows and columns that it needs, and the next block is fetched a little at a time meanwhile.
A signal's result does not depend on the others in the batch.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial

import numba
import numpy as np
import torch
from numba import njit, prange
from torch import Tensor
from torch.nn.functional import pad

from eigen_storage.system import simd
from eigen_storage.system.simd import ACCUMULATORS, LANES
from eigen_trainer.ops.kernels import empty, parallel_kernel, thread_count

BLOCK = 128
REGISTERS = ACCUMULATORS * 4 // 3
LARGEST_GROUP = 6 if REGISTERS == 16 else 7
SHARED_GROUP = 4
"""The group of signals that are taken as one."""
FRACTION = np.uint64(24)
"""The bits after the point in a pace."""


@dataclass(frozen=True)
class Tile:
    """Part of U, and where its first entry lies."""

    row: int
    column: int
    data: np.ndarray


@dataclass(frozen=True)
class RowLists:
    """The rows that each of S signals uses, then those that any does. One list may stand for all S."""

    sources: np.ndarray
    """(m,) int32, ascending: the row of U that each of a signal's m rows belongs to."""
    index: np.ndarray
    """(S + 1, m) int32: the rows in order, then padding."""
    before: np.ndarray
    """(S + 1, m + 1) int32: how many of them precede each row."""

    @classmethod
    def of(cls, masks: np.ndarray, sources: np.ndarray) -> RowLists:
        masks = np.vstack([masks, masks.any(axis=0)])
        index = np.argsort(~masks, axis=1, kind="stable")
        before = np.pad(masks.cumsum(axis=1), ((0, 0), (1, 0)))
        return cls(*(np.ascontiguousarray(each, np.int32) for each in (sources, index, before)))


def project(
    tiles: Sequence[Tile], widths: np.ndarray, rows: RowLists, signals: Tensor, columns: int
) -> Tensor:
    """ZᵀU for each signal Z, (m, S, C) → (S, C, columns). Signal s uses `widths[t, s]` columns of tile t."""
    height, count, classes = signals.shape
    taken, size, group = _grouping(widths, rows, classes)
    z = _padded(signals.reshape(height, taken, size), 0, -size % group)
    sums = torch.zeros(thread_count(), *z.shape[1:], columns)
    for bits, part in _needed(tiles, widths[:, :taken], rows):
        _projector(group, bits)(*part, z, sums.numpy())
    return sums.sum(0)[:, :size].reshape(count, classes, columns)


def expand(tiles: Sequence[Tile], widths: np.ndarray, rows: RowLists, weights: Tensor, height: int) -> Tensor:
    """UWᵀ for each W, (S, C, columns) → (height, S, C). Rows that a signal does not use are 0."""
    count, classes, columns = weights.shape
    taken, size, group = _grouping(widths, rows, classes)
    # An odd number of cache lines per row, or all rows would compete for one set of the cache.
    w = _padded(weights.reshape(taken, size, columns), -size % group, (16 - columns) % 32)
    out, parts = empty(height, *w.shape[:2]).zero_(), thread_count()
    for bits, part in _needed(tiles, widths[:, :taken], rows):
        _expander(group, bits)(*part, w, out.numpy(), parts)
    return out[:, :, :size].reshape(height, count, classes)


def _padded(x: Tensor, rows: int, columns: int) -> np.ndarray:
    return (pad(x, (0, columns, 0, rows)) if rows or columns else x).contiguous().numpy()


def _needed(tiles: Sequence[Tile], widths: np.ndarray, rows: RowLists) -> Iterator[tuple[int, tuple]]:
    """The precision of each tile that a signal uses, and a kernel's first arguments for it."""
    edges = np.array([(tile.row, tile.row + len(tile.data)) for tile in tiles], np.int32)
    spans, lists = rows.sources.searchsorted(edges).tolist(), (rows.sources, rows.index, rows.before)
    for tile, span, own in zip(tiles, spans, np.ascontiguousarray(widths), strict=True):
        if widest := max(own.tolist()):
            yield 8 * tile.data.itemsize, (tile.data[:, :widest], tile.row, tile.column, *span, own, *lists)


def _grouping(widths: np.ndarray, rows: RowLists, classes: int) -> tuple[int, int, int]:
    """As how many signals of how many classes the batch is taken, and how many classes share a register tile.

    Signals that use the same part of U may be taken as one, which leaves each sum in the same order.
    """

    def cost(size: int, group: int) -> int:
        """A pass over U for one group costs about as much as one more class in it."""
        return -(-size // group) * (group + 1)

    count, group = widths.shape[1], min(range(1, LARGEST_GROUP + 1), key=partial(cost, classes))
    quicker = cost(count * classes, SHARED_GROUP) < count * cost(classes, group)
    if quicker and len(rows.index) == 2 and (widths == widths[:, :1]).all():
        return 1, count * classes, SHARED_GROUP
    return count, classes, group


def _compiled(group: int, bits: int, *rest: numba.types.Type) -> Callable[[Callable], Callable[..., None]]:
    """One compilation serves tiles that are read-only or not, and contiguous or not."""
    tile, lists = (
        numba.types.Array(getattr(numba, f"float{bits}"), 2, "A", readonly=True),
        numba.int32[:, ::1],
    )
    place, widths, signals = [numba.int64] * 4, numba.int64[::1], numba.float32[:, :, ::1]
    signature = (tile, *place, widths, numba.int32[::1], lists, lists, signals, *rest)

    def compile_kernel(kernel: Callable) -> Callable[..., None]:
        # A cache file of its own: in a shared one, two processes could swap their variants.
        kernel.__qualname__ += f"_{group}_{bits}"
        return parallel_kernel(kernel, signature)

    return compile_kernel


def _beside(group: int) -> int:
    """The other side of a register tile. Its vectors of U need registers too, and so does one operand."""
    return max(size for size in (2, 3, 4, 8) if size * (group + 1) < REGISTERS or size == 2)


@njit(cache=True)
def _plan(u, row, widths, sources, index, before, start, last, down, across, groups, ahead):  # type: ignore[no-untyped-def]
    """List in `ahead` where the pieces of the next block begin, and give the pace at which to fetch them, so
    that the last comes as this block ends. Processors drop prefetches that come in bursts.

    A piece is what one step of a kernel reads for one of the groups: `down` rows by `across` columns.
    """
    stop, steps, pieces = min(start + BLOCK, last), 1, 0
    for s in range(len(widths)):
        own = s % (len(index) - 1)
        steps += groups * ((before[own, start] - before[own, stop]) // down) * (-widths[s] // across)
    for t in range(before[-1, stop], before[-1, min(stop + BLOCK, last)]):
        first = (sources[index[-1, t]] - row) * (u.strides[0] // u.itemsize)
        for j in range(0, u.shape[1], down * across):
            ahead[np.uint64(pieces)] = first + j
            pieces += 1
    return np.uint64((pieces << FRACTION) // steps)


@cache
def _projector(group: int, bits: int) -> Callable[..., None]:
    wide = _beside(group)
    strip = wide * LANES

    @_compiled(group, bits, numba.float32[:, :, :, ::1])
    def kernel(u, row, column, begin, end, widths, sources, index, before, z, sums):  # type: ignore[no-untyped-def]
        parts, groups, columns = len(sums), z.shape[2] // group, u.shape[1]
        for part in prange(parts):
            ahead = np.empty(BLOCK * (columns // strip + 1), np.int64)
            # The rows of a file are a power of two apart, and would compete for a few sets of the cache.
            packed = np.empty(BLOCK * strip, np.float32)
            first, last = begin + (end - begin) * part // parts, begin + (end - begin) * (part + 1) // parts
            for start in range(first, last, BLOCK):
                stop, due = min(start + BLOCK, last), np.uint64(0)
                pace = _plan(u, row, widths, sources, index, before, start, last, 1, strip, groups, ahead)
                for j in range(0, columns, strip):
                    for t in range(np.uint64(before[-1, start]), np.uint64(before[-1, stop])):
                        i = np.uint32(index[len(index) - 1, t])
                        read = simd.load(u, (sources[i] - row, j), wide, columns - j)
                        simd.store(packed, ((i - start) * strip,), simd.rounded(read), strip)
                    for s in range(len(widths)):
                        own, valid = s % (len(index) - 1), widths[s] - j
                        for c in range(0, z.shape[2] if valid > 0 else 0, group):
                            block = simd.load(sums, (part, s, c, column + j), wide, valid, group)
                            for t in range(np.uint64(before[own, start]), np.uint64(before[own, stop])):
                                simd.prefetch(u, (ahead[due >> FRACTION],), wide, 2)
                                node, due = index[own, t], due + pace
                                vectors = simd.load(packed, ((node - start) * strip,), wide, strip)
                                block = simd.outer_items(z, (node, s, c), 1, vectors, block)
                            simd.store(sums, (part, s, c, column + j), block, valid, group)

    return kernel


@cache
def _expander(group: int, bits: int) -> Callable[..., None]:
    tall = min(4, _beside(group))
    size = tall * group

    @_compiled(group, bits, numba.float32[:, :, ::1], numba.int64)
    def kernel(u, row, column, begin, end, widths, sources, index, before, w, out, parts):  # type: ignore[no-untyped-def]
        groups = w.shape[1] // group
        for part in prange(parts):
            ahead = np.empty(BLOCK * (u.shape[1] // (tall * LANES) + 1), np.int64)
            dots = np.empty(REGISTERS, np.float32)
            first, last = begin + (end - begin) * part // parts, begin + (end - begin) * (part + 1) // parts
            for start in range(first, last, BLOCK):
                due = np.uint64(0)
                pace = _plan(u, row, widths, sources, index, before, start, last, tall, LANES, groups, ahead)
                for s in range(len(w)):
                    own, width = s % (len(index) - 1), widths[s]
                    low, high = before[own, start], before[own, min(start + BLOCK, last)]
                    whole = width - width % LANES
                    for c in range(0, w.shape[1] if width else 0, group):
                        for t in range(low, high, tall):
                            rows = simd.look_up(sources, simd.pick(index, (own, t), high - 1, tall))
                            block = simd.zeros(w, size)
                            for j in range(0, whole, LANES):
                                simd.prefetch(u, (ahead[due >> FRACTION],), tall, 2)
                                vectors, due = simd.gather(u, (-row, j), rows, LANES), due + pace
                                weights = simd.load(w, (s, c, column + j), 1, LANES, group)
                                block = simd.outer(weights, vectors, block)
                            if whole < width:
                                vectors, due = simd.gather(u, (-row, whole), rows, width - whole), due + pace
                                weights = simd.load(w, (s, c, column + whole), 1, width - whole, group)
                                block = simd.outer(weights, vectors, block)
                            simd.store(dots, (0,), simd.totals(simd.transposed(block, group)), REGISTERS)
                            for r in range(min(tall, high - t)):
                                simd.add_items(out, (index[own, t + r], s, c), dots, r * group, group)

    return kernel
