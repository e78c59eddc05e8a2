"""The panel kernels for processors: threaded, vectorised, and compiled on first use."""

from contextlib import nullcontext
from typing import NamedTuple

import numba
import numpy as np
import scipy.sparse as sp
from numba import prange, uint64
from numpy.typing import DTypeLike
from scipy.linalg import eigh

from eigen_service.linalg import layout, products
from eigen_service.linalg.kernels import ALL
from eigen_service.linalg.layout import WIDTH, Stacked
from eigen_service.runtime.cores import parallel_blas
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
    strip = 1
    """A panel goes through a whole filter before the next one starts, while it is in the caches."""

    def running(self) -> nullcontext[None]:
        return nullcontext()

    def memory(self) -> float:
        return float("inf")

    def empty(self, panels: int, rows: int, dtype: DTypeLike) -> np.ndarray:
        return alignment.empty((panels, rows, WIDTH), dtype)

    def random(self, stack: np.ndarray, rng: np.random.Generator, gaussian: bool) -> None:
        numbers = (rng.standard_normal if gaussian else rng.random)(stack.shape, np.float32)
        if not gaussian:
            numbers -= 0.5
            numbers *= 12**0.5
        stack[:] = numbers

    def upload(self, array: np.ndarray, lasting: bool = False) -> np.ndarray:
        return array

    def download(self, *arrays: np.ndarray) -> list[np.ndarray]:
        return list(arrays)

    def load(self, vectors: Stacked, dtype: DTypeLike | None = None, panels: slice = ALL) -> np.ndarray:
        return np.asarray(vectors.open()[panels], dtype)

    def sparse(self, matrix: sp.csr_array, dtype: DTypeLike) -> Csr:
        cost = matrix.indptr + ROW_COST * np.arange(len(matrix.indptr))
        cuts = np.searchsorted(cost, np.linspace(0, cost[-1], numba.get_num_threads() + 1))
        columns = np.zeros(matrix.nnz + AHEAD, np.uint32)
        columns[: matrix.nnz] = matrix.indices
        return Csr(cuts, matrix.indptr.astype(np.uint64), columns, matrix.data.astype(dtype, copy=False))

    def packed(self, stack: np.ndarray) -> np.ndarray:
        return stack

    def recur(
        self, matrix: Csr, x: np.ndarray, y: np.ndarray, out: np.ndarray, a: float, b: float, c: float
    ) -> None:
        assert len(x) == 1
        _recur(matrix, x[0], y[0], out[0], float(a), float(b), float(c))

    def moments(self, matrix: Csr, stack: np.ndarray, values: np.ndarray) -> np.ndarray:
        sums = np.zeros((len(stack), len(matrix.cuts) - 1, 3, WIDTH))
        for panel, shifts, parts in zip(stack, -values.reshape(-1, 1, WIDTH), sums, strict=True):
            _moments(matrix, panel, shifts, parts)
        return np.hstack(list(sums.sum(axis=1)))

    def take(self, stack: np.ndarray, rows: np.ndarray, out: np.ndarray) -> None:
        np.take(stack, rows, axis=1, out=out, mode="clip")

    def eigh(self, upper: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        with parallel_blas(len(upper)):
            return eigh(upper, lower=False, driver="evd", check_finite=False)

    collect = staticmethod(layout.collect)
    overlap = staticmethod(products.overlap)
    combine = staticmethod(products.combine)


CPU = CpuKernels()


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
