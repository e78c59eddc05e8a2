"""Products on a block of rows, from which the layers' kernels are made, and a stack's sparse product.

Rows are padded to whole vectors, since masked stores are slow, and are taken in strips that fit in registers.
"""

import math
import weakref
from collections import deque
from collections.abc import Callable

import numpy as np
import torch
from numba import njit, prange, uint64
from torch import Tensor

from eigen_storage.system import simd
from eigen_storage.system.simd import ACCUMULATORS, LANES
from eigen_trainer.ops.kernels import arrays, empty, parallel_kernel, thread_count
from eigen_trainer.ops.kernels.csr import AHEAD, multiply_rows, share

BLOCK = 32
TILE = ACCUMULATORS // 6
"""The vectors in each of a register tile's four rows."""
ALL = 1 << 20
"""As many valid items as spare a load or a store its mask."""

inner: Callable = njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, _nrt=False)  # type: ignore[call-overload]
"""For what only kernels call, and what neither makes nor returns an array. It compiles sooner."""


class Recycler:
    """Hands out the same memory again once nothing refers to it. The system would clear it each time."""

    def __init__(self) -> None:
        self._free: deque[np.ndarray] = deque(maxlen=1)

    def empty(self, *shape: int) -> Tensor:
        if not (size := math.prod(shape)):
            return empty(*shape)
        try:
            memory = self._free.pop()
        except IndexError:
            memory = None
        if memory is None or len(memory) < size:
            memory = empty(size).numpy()
        view = memory[:size].reshape(shape)
        weakref.finalize(view, self._free.append, memory)
        return torch.from_numpy(view)


def padded(x: Tensor) -> np.ndarray:
    """As a kernel takes it, with zeros after its last axis up to whole vectors."""
    *rest, width = x.shape
    if not width % LANES:
        return arrays(x)[0]
    out = empty(*rest, width + -width % LANES).numpy()
    out.fill(0)
    out[..., :width] = x.numpy(force=True)
    return out


def parts_of_each(fits: int) -> int:
    """Among how many tasks to share out each fit's rows. Whole fits are best, unless threads would idle."""
    threads = thread_count()
    return 1 if -fits % threads <= fits / 4 else threads // math.gcd(fits, threads)


def total(sums: np.ndarray, parts: int) -> np.ndarray:
    """Each fit's sum, from those of its tasks."""
    return np.ascontiguousarray(sum((sums[part::parts] for part in range(1, parts)), sums[::parts]))


def product(matrix: tuple[np.ndarray, ...], dense: Tensor, bias: Tensor | None) -> Tensor:
    """A @ dense + bias, from A in CSR, (..., m, w) and (..., w). Each fit may have its own values of A."""
    (indptr, indices, values), [x] = matrix, arrays(dense)
    *stack, inputs, width = x.shape
    fits, rows = math.prod(stack), len(indptr) - 1
    shifts = np.zeros((fits, width), np.float32) if bias is None else arrays(bias)[0].reshape(fits, width)
    out, own = empty(*stack, rows, width), values if values.ndim == 2 else values[None]
    signals = x.reshape(fits, inputs, width), out.numpy().reshape(fits, rows, width)
    _product(parts_of_each(fits), indptr, indices, own, shifts, *signals)
    return out


@parallel_kernel
def _product(parts, indptr, indices, values, shifts, dense, out):  # type: ignore[no-untyped-def]
    fits, _, width = out.shape
    for task in prange(fits * parts):
        s, part = divmod(np.int64(task), parts)
        low, high, own = share(indptr, part, parts), share(indptr, part + 1, parts), values[s % len(values)]
        if width % LANES:
            multiply_rows(indptr, indices, own, dense[s], shifts[s], out[s], low, high)
        else:
            gather(width, (indptr[low : high + 1], indices, own), dense[s], shifts[s : s + 1], out[s, low:])


def _in_strips(make: Callable[[int], Callable]) -> Callable:
    """A function of (width, ...), from those of (j, ...) that take `wide` vectors from column j on."""
    eight, four, two, one = (inner(make(wide)) for wide in (8, 4, 2, 1))

    @inner
    def run(width, *arguments):  # type: ignore[no-untyped-def]
        vectors = width // LANES
        for v in range(0, vectors & -8, 8):
            eight(v * LANES, *arguments)
        if vectors & 4:
            four((vectors & -8) * LANES, *arguments)
        if vectors & 2:
            two((vectors & -4) * LANES, *arguments)
        if vectors & 1:
            one((vectors & -2) * LANES, *arguments)

    return run


def _gathering(wide: int) -> Callable:
    def strip(j, rows, dense, start, out):  # type: ignore[no-untyped-def]
        indptr, indices, values = rows
        last = uint64(len(indices) - 1)
        for i in range(len(indptr) - 1):
            total = simd.load(start, (0, j), wide, ALL)
            for p in range(uint64(indptr[i]), uint64(indptr[i + 1])):
                simd.prefetch(dense, (indices[min(p + uint64(AHEAD), last)], j), wide, 2)
                total = simd.madd(values[p], simd.load(dense, (indices[p], j), wide, ALL), total)
            simd.store(out, (i, j), total, ALL)

    return strip


def _scattering(wide: int) -> Callable:
    def strip(j, rows, dense, out):  # type: ignore[no-untyped-def]
        indptr, indices, values = rows
        if indptr[0] == indptr[-1]:
            return
        # Loads may wait until earlier stores know their addresses, so each index is read a turn early.
        following, last = indices[indptr[0]], uint64(len(indices) - 1)
        for i in range(len(indptr) - 1):
            row = simd.load(dense, (i, j), wide, ALL)
            for p in range(uint64(indptr[i]), uint64(indptr[i + 1])):
                place, following = (following, j), indices[min(p + uint64(1), last)]
                simd.store(out, place, simd.madd(values[p], row, simd.load(out, place, wide, ALL)), ALL)

    return strip


gather = _in_strips(_gathering)
"""(width, rows, dense, start, out): out = start + rows @ dense, with rows in CSR and a start of one row."""
scatter = _in_strips(_scattering)
"""(width, rows, dense, out): out += rowsᵀ @ dense."""


@inner
def multiply(width, a, b, start, out, ahead=None):  # type: ignore[no-untyped-def]
    """out = start + a @ b, for the rows of `out` and of `b`. A start of one row serves them all.

    Meanwhile as many rows of the three matrices `ahead` are fetched into the cache.
    """
    _multiply(width, a, a.shape[1], np.int64(1), b, start, out, ahead)


@inner
def add_outer(width, a, b, out):  # type: ignore[no-untyped-def]
    """out += aᵀ @ b, for the rows of `out` and of `b`."""
    _multiply(width, a, np.int64(1), a.shape[1], b, out, out, None)


@inner
def add_rows(width, b, out):  # type: ignore[no-untyped-def]
    """The one row of `out` gets the sum of b's."""
    for i in range(len(b)):
        for j in range(0, width, LANES):
            simd.add_to(out, (0, j), simd.load(b, (i, j), 1, ALL))


@inner
def _multiply(width, a, down, along, b, start, out, ahead):  # type: ignore[no-untyped-def]
    rows, edge = len(out), width - width % (TILE * LANES)
    _broad(0, rows & -4, 0, edge, a, down, along, b, start, out, ahead)
    _flat(rows & -4, rows, 0, edge, a, down, along, b, start, out, None)
    _tall(0, rows & -8, edge, width, a, down, along, b, start, out, None)
    _single(rows & -8, rows, edge, width, a, down, along, b, start, out, None)


def _tiling(high: int, wide: int) -> Callable:
    @inner
    def tiles(top, bottom, left, right, a, down, along, b, start, out, ahead):  # type: ignore[no-untyped-def]
        for i in range(top, bottom, high):
            for j in range(left, right, wide * LANES):
                if ahead is not None:
                    for row in range(i, i + high):
                        simd.prefetch(ahead[0], (row, j), wide, 2)
                        simd.prefetch(ahead[1], (row, j), wide, 2)
                        simd.prefetch(ahead[2], (row, j), wide, 2)
                if len(start) > 1:
                    tile = simd.load(start, (i, j), wide, ALL, high)
                else:
                    tile = simd.repeat(simd.load(start, (0, j), wide, ALL), high)
                for h in range(len(b)):
                    row = simd.load(b, (h, j), wide, ALL)
                    tile = simd.outer_items(a, (i * down + h * along,), down, row, tile)
                simd.store(out, (i, j), tile, ALL, high)

    return tiles


_broad, _flat, _tall, _single = _tiling(4, TILE), _tiling(1, TILE), _tiling(8, 1), _tiling(1, 1)
