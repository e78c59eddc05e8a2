"""The panel kernels for processors: threaded, vectorised, and compiled on first use.

BLAS copies its operands before it multiplies them, which for a product with sixteen columns costs as much
as the arithmetic. These kernels stream the tall operand once instead.
"""

from typing import NamedTuple

import numba
import numpy as np
import scipy.sparse as sp
from numba import njit, prange, uint64
from numpy.typing import DTypeLike

from eigen_service.panels import layout
from eigen_service.panels.layout import WIDTH
from eigen_service.panels.simd import load, madd, prefetch, store, widen, zero

AHEAD = 96
"""How many entries before its turn a neighbour's row is requested from memory."""
RUN = 64
"""Long rows are summed in runs, or the rounding errors at a hub would exceed the tolerance."""
TILE = 64
"""Rows per tile: the tiles of a whole basis fit in the second-level cache."""
ROW_COST = 4
"""The overhead of one matrix row, in entries."""


class Csr(NamedTuple):
    """Indices are unsigned, so that Numba does not test them for being negative."""

    cuts: np.ndarray
    """Each thread's first row."""
    starts: np.ndarray
    columns: np.ndarray
    values: np.ndarray


class CpuKernels:
    def memory(self) -> float:
        return float("inf")

    def empty(self, shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
        return layout.empty(shape, dtype)

    def upload(self, array: np.ndarray) -> np.ndarray:
        return array

    def download(self, array: np.ndarray) -> np.ndarray:
        return array

    def sparse(self, matrix: sp.csr_array, dtype: DTypeLike) -> Csr:
        cost = matrix.indptr + ROW_COST * np.arange(len(matrix.indptr))
        cuts = np.searchsorted(cost, np.linspace(0, cost[-1], numba.get_num_threads() + 1))
        columns = np.zeros(matrix.nnz + AHEAD, np.uint32)
        columns[: matrix.nnz] = matrix.indices
        return Csr(cuts, matrix.indptr.astype(np.uint64), columns, matrix.data.astype(dtype, copy=False))

    def recur(
        self, matrix: Csr, x: np.ndarray, y: np.ndarray, out: np.ndarray, a: float, b: float, c: float
    ) -> None:
        _recur(*matrix, x, y, out, float(a), float(b), float(c))

    def overlap(self, stack: np.ndarray, panel: np.ndarray) -> np.ndarray:
        sums = np.zeros((numba.get_num_threads(), len(stack), WIDTH, WIDTH))
        _overlap(stack, panel, sums)
        return sums.sum(axis=0).reshape(-1, WIDTH)

    def combine(self, stack: np.ndarray, mix: np.ndarray, out: np.ndarray, add: bool = False) -> None:
        blocks = layout.stack_of(mix, stack.dtype).reshape(len(out), len(stack), WIDTH, WIDTH)
        tiles = layout.empty((numba.get_num_threads(), len(out), TILE, WIDTH), out.dtype)
        _combine(stack, blocks, np.asarray(blocks.any(axis=(2, 3))), out, add, tiles)


def moments(matrix: Csr, x: np.ndarray, values: np.ndarray) -> np.ndarray:
    """xᵀx, xᵀr and rᵀr for each column of a panel, with r = Ax - λx. All sums are in float64."""
    sums = np.zeros((len(matrix.cuts) - 1, 3, WIDTH))
    _moments(*matrix, x, -values[None], sums)
    return sums.sum(axis=0)


@njit(parallel=True, nogil=True, cache=True)
def _recur(
    cuts: np.ndarray,
    starts: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    x: np.ndarray,
    y: np.ndarray,
    out: np.ndarray,
    a: float,
    b: float,
    c: float,
) -> None:
    for part in prange(len(cuts) - 1):
        for i in range(uint64(cuts[part]), uint64(cuts[part + 1])):
            total = zero(x)
            first, end = starts[i], starts[i + uint64(1)]
            while first < end:
                run, last = zero(x), min(first + uint64(RUN), end)
                for e in range(first, last):
                    prefetch(x, columns[e + uint64(AHEAD)])
                    run = madd(values[e], load(x, columns[e]), run)
                total, first = madd(1, run, total), last
            store(out, i, madd(a, total, madd(b, load(x, i), madd(c, load(y, i), zero(x)))))


@njit(parallel=True, nogil=True, cache=True)
def _moments(
    cuts: np.ndarray,
    starts: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    x: np.ndarray,
    shifts: np.ndarray,
    sums: np.ndarray,
) -> None:
    for part in prange(len(cuts) - 1):
        xx = xr = rr = zero(shifts)
        for i in range(uint64(cuts[part]), uint64(cuts[part + 1])):
            own = widen(load(x, i))
            r = madd(load(shifts, 0), own, zero(shifts))
            for e in range(starts[i], starts[i + uint64(1)]):
                prefetch(x, columns[e + uint64(AHEAD)])
                r = madd(values[e], widen(load(x, columns[e])), r)
            xx, xr, rr = madd(own, own, xx), madd(own, r, xr), madd(r, r, rr)
        for j, total in enumerate((xx, xr, rr)):
            store(sums[part], j, total)


@njit(parallel=True, nogil=True, cache=True)
def _overlap(stack: np.ndarray, panel: np.ndarray, sums: np.ndarray) -> None:
    n, parts, rows = len(panel), len(sums), 4 * TILE
    for part in prange(parts):
        end = n * (part + 1) // parts
        for first in range(n * part // parts, end, rows):
            for p in range(len(stack)):
                v, upcoming, out = stack[p], stack[min(p + 1, len(stack) - 1)], sums[part, p]
                # Eight independent sums keep the multipliers busy.
                for j in (0, 8):
                    s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = zero(panel)
                    for i in range(uint64(first), uint64(min(first + rows, end))):
                        prefetch(upcoming, (uint64(first + j // 8 * rows) + i) >> uint64(1))
                        w, u = load(panel, i), v[i, j:]
                        s0, s1, s2, s3 = (
                            madd(u[0], w, s0),
                            madd(u[1], w, s1),
                            madd(u[2], w, s2),
                            madd(u[3], w, s3),
                        )
                        s4, s5, s6, s7 = (
                            madd(u[4], w, s4),
                            madd(u[5], w, s5),
                            madd(u[6], w, s6),
                            madd(u[7], w, s7),
                        )
                    for d, total in enumerate((s0, s1, s2, s3, s4, s5, s6, s7)):
                        store(out, j + d, madd(1, widen(total), load(out, j + d)))


@njit(parallel=True, nogil=True, cache=True)
def _combine(
    stack: np.ndarray, blocks: np.ndarray, used: np.ndarray, out: np.ndarray, add: bool, tiles: np.ndarray
) -> None:
    n, parts = out.shape[1], len(tiles)
    for part in prange(parts):
        end = n * (part + 1) // parts
        for first in range(n * part // parts, end, TILE):
            rows = min(TILE, end - first)
            for q in range(len(out)):
                tile = tiles[part, q]
                for i in range(rows):
                    store(tile, i, load(out[q], first + i) if add else zero(tile))
                for p in range(len(stack)):
                    if used[q, p]:
                        upcoming = stack[p + 1, first:] if p + 1 < len(stack) else stack[0, first + rows :]
                        _add_product(stack[p, first : first + rows], blocks[q, p], tile, upcoming)
            for q in range(len(out)):
                for i in range(rows):
                    store(out[q], first + i, load(tiles[part, q], i))


@njit(inline="always")
def _add_product(v: np.ndarray, block: np.ndarray, tile: np.ndarray, upcoming: np.ndarray) -> None:
    """tile += v @ block, eight rows at a time."""
    whole = len(v) // 8 * 8
    for i in range(0, whole, 8):
        u, t = v[i:], tile[i:]
        s0, s1, s2, s3 = load(t, 0), load(t, 1), load(t, 2), load(t, 3)
        s4, s5, s6, s7 = load(t, 4), load(t, 5), load(t, 6), load(t, 7)
        for j in range(WIDTH):
            prefetch(upcoming, i + j // 2)
            b = load(block, j)
            s0, s1, s2, s3 = (
                madd(u[0, j], b, s0),
                madd(u[1, j], b, s1),
                madd(u[2, j], b, s2),
                madd(u[3, j], b, s3),
            )
            s4, s5, s6, s7 = (
                madd(u[4, j], b, s4),
                madd(u[5, j], b, s5),
                madd(u[6, j], b, s6),
                madd(u[7, j], b, s7),
            )
        for d, total in enumerate((s0, s1, s2, s3, s4, s5, s6, s7)):
            store(t, d, total)
    for i in range(whole, len(v)):
        for j in range(WIDTH):
            store(tile, i, madd(v[i, j], load(block, j), load(tile, i)))
