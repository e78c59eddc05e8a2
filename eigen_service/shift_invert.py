"""The transform 1/(σ - λ), for crowded ends of graphs that factorise cheaply: roads, meshes and chains."""

from dataclasses import dataclass, field

import numpy as np
import scipy.sparse as sp
from numba import njit
from scipy.sparse.csgraph import reverse_cuthill_mckee
from scipy.sparse.linalg import splu

from eigen_service.operator import EndOperator
from eigen_service.panels.cpu import AHEAD
from eigen_service.panels.simd import load, madd, prefetch, store, zero

BYTES_PER_NODE = 2500
"""For SuperLU's two factors and its copies of them, on a planar mesh."""


def cheap_to_factorise(matrix: sp.csr_array, spare: float) -> bool:
    """Whether the separators are as small as a planar graph's, and the factors fit in `spare` bytes.

    In Cuthill-McKee order the bandwidth is about one breadth-first level, and each level is a separator.
    Eliminating a separator of s nodes costs s³. Road networks have bandwidths up to 2.6√n, and cubic
    grids far more.
    """
    position = np.argsort(reverse_cuthill_mckee(matrix, symmetric_mode=True))
    bandwidth = np.abs(np.repeat(position, np.diff(matrix.indptr)) - position[matrix.indices]).max(initial=0)
    n = matrix.shape[0]
    return bool(
        bandwidth <= max(3.5 * np.sqrt(n), 1024) and 2 * BYTES_PER_NODE * n + 400.0 * bandwidth**2 < spare
    )


@dataclass(frozen=True, eq=False)
class ShiftInvert:
    """(σI - A)⁻¹, held as σI - A = Πᵀ·L·D·Lᵀ·Π with σ above the whole spectrum."""

    sigma: float
    order: np.ndarray = field(repr=False)
    """The nodes, as they are eliminated."""
    below: sp.csc_array = field(repr=False)
    """I - L, with a column for each step of the elimination and a row for each node."""
    pivots: np.ndarray = field(repr=False)
    floor = 0.0

    @classmethod
    def at(cls, sigma: float, operator: EndOperator) -> "ShiftInvert | None":
        """None if an eigenvalue lies above σ, which by Sylvester's law shows as a negative pivot."""
        shifted = sp.csc_array((sigma * sp.eye_array(operator.size) - operator.sign * operator.matrix).T)
        options = {"SymmetricMode": True, "Equil": False}
        lu = splu(shifted, "MMD_AT_PLUS_A", diag_pivot_thresh=0, panel_size=2, relax=1, options=options)
        pivots = lu.U.diagonal()
        if (pivots <= 0).any() or (lu.perm_r != lu.perm_c).any():
            return None
        order = np.argsort(lu.perm_c).astype(lu.L.indices.dtype)
        below = sp.eye_array(operator.size, format="csc") - lu.L
        below.indices = order[below.indices]
        return cls(sigma, order, below, pivots)

    def __call__(self, value: float) -> float:
        return 1 / max(self.sigma - value, 1e-16)

    def inverse(self, theta: np.ndarray) -> np.ndarray:
        return self.sigma - 1 / np.maximum(theta, 1 / (self.sigma + 1))

    def residual_ratio(self, theta: np.ndarray) -> np.ndarray:
        return (self.sigma - self.inverse(theta)) ** 2  # (A - λ)·Bx/θ = r/θ², exactly

    def apply(self, operator: EndOperator, x: np.ndarray, out: np.ndarray, scratch: np.ndarray) -> None:
        out[:] = x
        _solve(self.below.indptr, self.below.indices, self.below.data, self.pivots, self.order, out)


@njit(nogil=True, cache=True)
def _solve(
    starts: np.ndarray,
    rows: np.ndarray,
    values: np.ndarray,
    pivots: np.ndarray,
    order: np.ndarray,
    x: np.ndarray,
) -> None:
    """Both substitutions, in place. SuperLU's own take about as long for two columns as these for a panel."""
    n, entries = len(x), len(rows)
    for j in range(n):
        prefetch(x, order[min(j + AHEAD, n - 1)])
        known = load(x, order[j])
        for e in range(starts[j], starts[j + 1]):
            prefetch(x, rows[min(e + AHEAD, entries - 1)])
            store(x, rows[e], madd(values[e], known, load(x, rows[e])))
    for j in range(n - 1, -1, -1):
        prefetch(x, order[max(j - AHEAD, 0)])
        total = madd(1 / pivots[j], load(x, order[j]), zero(x))
        for e in range(starts[j + 1] - 1, starts[j] - 1, -1):
            prefetch(x, rows[max(e - AHEAD, 0)])
            total = madd(values[e], load(x, rows[e]), total)
        store(x, order[j], total)
