"""The transform 1/(σ - λ), for crowded ends of graphs that factorise cheaply: roads, meshes, websites."""

from dataclasses import dataclass, field

import numpy as np
from numba import njit, uint64
from scipy.linalg import cho_factor, cho_solve

from eigen_service.linalg.layout import WIDTH
from eigen_service.linalg.operator import EndOperator
from eigen_service.runtime.cores import parallel_blas
from eigen_service.transforms.elimination import Elimination
from eigen_storage.system.simd import load, madd, prefetch, store, zeros

AHEAD = 32


@dataclass(frozen=True, eq=False)
class ShiftInvert:
    """(σI - A)⁻¹, held as σI - A = Πᵀ·L·D·Lᵀ·Π with σ above the whole spectrum."""

    sigma: float
    order: np.ndarray = field(repr=False)
    """The nodes, as they are eliminated."""
    starts: np.ndarray = field(repr=False)
    rows: np.ndarray = field(repr=False)
    values: np.ndarray = field(repr=False)
    """I - L by sparse columns, with one for each step of the elimination, and a row for each node."""
    pivots: np.ndarray = field(repr=False)
    core: np.ndarray = field(repr=False)
    """The upper Cholesky factor of what those steps leave, which stands for the rest of D."""
    floor = 0.0

    @classmethod
    def at(cls, sigma: float, operator: EndOperator, elimination: Elimination) -> ShiftInvert | None:
        """None if an eigenvalue lies above σ, which by Sylvester's law shows as a negative pivot."""
        matrix, order = operator.matrix, elimination.order
        starts = np.append(0, np.cumsum(elimination.counts))
        rows, values = np.empty(starts[-1], np.uint32), np.empty(starts[-1])
        pivots, core = np.zeros(len(elimination.counts)), np.zeros((elimination.core,) * 2)
        shifted = matrix.indptr, matrix.indices, -operator.sign * matrix.data, float(sigma)
        structure = order, np.argsort(order), elimination.parents, starts
        if not _factorise(*shifted, *structure, rows, values, pivots, core):
            return None
        try:
            with parallel_blas(len(core)):
                core, _ = cho_factor(core.T, overwrite_a=True, check_finite=False)
        except np.linalg.LinAlgError:
            return None
        return cls(sigma, order, starts, order.astype(np.uint32)[rows], values, pivots, core)

    def __call__(self, value: float) -> float:
        return 1 / max(self.sigma - value, 1e-16)

    def inverse(self, theta: np.ndarray) -> np.ndarray:
        return self.sigma - 1 / np.maximum(theta, 1 / (self.sigma + 1))

    def residual_ratio(self, theta: np.ndarray) -> np.ndarray:
        return (self.sigma - self.inverse(theta)) ** 2  # (A - λ)·Bx/θ = r/θ², exactly

    def apply(self, operator: EndOperator, x: np.ndarray, out: np.ndarray, scratch: np.ndarray) -> None:
        operator.kernels.combine(x, np.eye(WIDTH), out)  # a copy, on all cores
        (panel,) = out
        columns, core = (self.order, self.starts, self.rows, self.values), self.order[len(self.pivots) :]
        _forward(*columns, panel)
        panel[core] = cho_solve((self.core, False), panel[core], check_finite=False)
        _backward(*columns, self.pivots, panel)


@njit(nogil=True, cache=True)
def _factorise(
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    sigma: float,
    order: np.ndarray,
    places: np.ndarray,
    parents: np.ndarray,
    starts: np.ndarray,
    rows: np.ndarray,
    values: np.ndarray,
    pivots: np.ndarray,
    core: np.ndarray,
) -> bool:
    """Fill the last four arrays for σI + the matrix. False at a pivot that is not positive.

    Row k of L·D solves a triangular system with the rows above it, and the tree tells where it is not zero.
    """
    n, sparse = len(order), len(pivots)
    row, marks, pattern, ends = np.zeros(n), np.zeros(n, np.int64), np.zeros(n, np.int64), starts.copy()
    for k in range(n):
        first, row[k] = n, sigma
        for e in range(indptr[order[k]], indptr[order[k] + 1]):
            j, length = places[indices[e]], 0
            if j <= k:
                row[j] += data[e]
            while j < min(k, sparse) and marks[j] != k:
                pattern[length], marks[j], j, length = j, k, parents[j], length + 1
            for step in range(length - 1, -1, -1):  # a later path ends below an earlier one
                first -= 1
                pattern[first] = pattern[step]
        for j in pattern[first:]:
            known, row[j] = row[j], 0
            rows[ends[j]], values[ends[j]] = k, -known / pivots[j]
            ends[j] += 1
            for at in range(uint64(starts[j]), uint64(ends[j])):
                row[rows[at]] += values[at] * known
        for j in range(sparse, k + 1):
            core[k - sparse, j - sparse], row[j] = row[j], 0
        if k < sparse:
            pivots[k], row[k] = row[k], 0
            if not pivots[k] > 0:
                return False
    return True


@njit(nogil=True, cache=True)
def _forward(
    order: np.ndarray, starts: np.ndarray, rows: np.ndarray, values: np.ndarray, x: np.ndarray
) -> None:
    """x = L⁻¹x, for a whole panel."""
    for j in range(len(starts) - 1):
        prefetch(x, order[min(j + AHEAD, len(x) - 1)])
        known = load(x, order[j])
        for e in range(starts[j], starts[j + 1]):
            prefetch(x, rows[min(e + AHEAD, len(rows) - 1)])
            store(x, rows[e], madd(values[e], known, load(x, rows[e])))


@njit(nogil=True, cache=True)
def _backward(
    order: np.ndarray,
    starts: np.ndarray,
    rows: np.ndarray,
    values: np.ndarray,
    pivots: np.ndarray,
    x: np.ndarray,
) -> None:
    """x = L⁻ᵀD⁻¹x, outside the core."""
    for j in range(len(pivots) - 1, -1, -1):
        prefetch(x, order[max(j - AHEAD, 0)])
        total = madd(1 / pivots[j], load(x, order[j]), zeros(x))
        for e in range(starts[j + 1] - 1, starts[j] - 1, -1):
            prefetch(x, rows[max(e - AHEAD, 0)])
            total = madd(values[e], load(x, rows[e]), total)
        store(x, order[j], total)
