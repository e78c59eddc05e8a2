"""The panel kernels for processors: threaded, vectorised, and compiled on first use."""

from typing import NamedTuple

import numba
import numpy as np
import scipy.sparse as sp
from numba import prange, uint64
from numpy.typing import DTypeLike

from eigen_service.linalg import products
from eigen_service.linalg.layout import WIDTH
from eigen_storage.system import alignment
from eigen_storage.system.simd import load, madd, prefetch, store, zeros
from eigen_storage.system.threads import parallel_kernel

AHEAD = 96
"""How many entries before its turn a neighbour's row is requested from memory."""
RUN = 64
"""Long rows are summed in runs, or the rounding errors at a hub would exceed the tolerance."""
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
        _recur(matrix, x, y, out, float(a), float(b), float(c))

    empty = staticmethod(alignment.empty)
    overlap = staticmethod(products.overlap)
    combine = staticmethod(products.combine)


def moments(matrix: Csr, x: np.ndarray, values: np.ndarray) -> np.ndarray:
    """xᵀx, xᵀr and rᵀr for each column of a panel, with r = Ax - λx. All sums are in float64."""
    sums = np.zeros((len(matrix.cuts) - 1, 3, WIDTH))
    _moments(matrix, x, -values[None], sums)
    return sums.sum(axis=0)


@parallel_kernel
def _recur(matrix: Csr, x: np.ndarray, y: np.ndarray, out: np.ndarray, a: float, b: float, c: float) -> None:
    cuts, starts, columns, values = matrix
    for part in prange(len(cuts) - 1):
        for i in range(uint64(cuts[part]), uint64(cuts[part + 1])):
            total = zeros(x)
            first, end = starts[i], starts[i + uint64(1)]
            while first < end:
                run, last = zeros(x), min(first + uint64(RUN), end)
                for e in range(first, last):
                    prefetch(x, columns[e + uint64(AHEAD)])
                    run = madd(values[e], load(x, columns[e]), run)
                total, first = madd(1, run, total), last
            store(out, i, madd(a, total, madd(b, load(x, i), madd(c, load(y, i), zeros(x)))))


@parallel_kernel
def _moments(matrix: Csr, x: np.ndarray, shifts: np.ndarray, sums: np.ndarray) -> None:
    cuts, starts, columns, values = matrix
    for part in prange(len(cuts) - 1):
        xx = xr = rr = zeros(shifts)
        for i in range(uint64(cuts[part]), uint64(cuts[part + 1])):
            own = load(x, i)
            r = madd(load(shifts, 0), own, zeros(shifts))
            for e in range(starts[i], starts[i + uint64(1)]):
                prefetch(x, columns[e + uint64(AHEAD)])
                r = madd(values[e], load(x, columns[e]), r)
            xx, xr, rr = madd(own, own, xx), madd(own, r, xr), madd(r, r, rr)
        for j, total in enumerate((xx, xr, rr)):
            store(sums[part], j, total)
