"""The three checks behind every stored result: residuals, orthonormality, and that nothing is missing."""

from collections.abc import Sequence
from itertools import islice

import numpy as np
import scipy.sparse as sp
from scipy.special import gammaincinv

from eigen_service.cores import parallel_blas
from eigen_service.lanczos import lanczos
from eigen_service.operator import EndOperator
from eigen_service.panels import cpu
from eigen_service.panels.layout import WIDTH
from eigen_service.transforms import Chebyshev, Transform
from storage.spectrum import Vectors

MISS_PROBABILITY = 1e-6
ORTHOGONALITY = 1e-5
"""The largest entry of |UᵀU - I| that passes."""

PROBE_RISK = 1e-12
"""The chance that one probe overlooks a value: a million of them stay within MISS_PROBABILITY."""
PROBE_STEPS = 2000
TILE_ENTRIES = 2**23


class Residuals:
    """Measures panels against Ã. All arithmetic is in float64, whatever the vectors are stored in."""

    def __init__(self, matrix: sp.csr_array) -> None:
        self._matrix = cpu.CpuKernels().sparse(matrix, np.float64)

    def of(self, panel: np.ndarray, values: np.ndarray) -> np.ndarray:
        """‖Ãu - λu‖ for the first `len(values)` columns."""
        return np.sqrt(cpu.moments(self._matrix, panel, np.resize(values, WIDTH))[2, : len(values)])

    def rayleigh(self, panel: np.ndarray, columns: int) -> tuple[np.ndarray, np.ndarray]:
        """The Rayleigh quotients of the first columns, and their residuals."""
        uu, uau, uaau = cpu.moments(self._matrix, panel, np.zeros(WIDTH))[:, :columns]
        values = uau / uu
        # ‖Ãu‖² - λ²‖u‖² cancels below 1e-8, which only float64 vectors reach.
        if panel.dtype == np.float64:
            return values, self.of(panel, values)
        return values, np.sqrt(np.abs(uaau - values * uau))


def orthogonality(ends: Sequence[Vectors]) -> float:
    """The largest entry of |UᵀU - I| for these matrices side by side, read one row tile at a time."""
    nodes, columns = ends[0].shape[0], sum(vectors.shape[1] for vectors in ends)
    # Sums in float32 stay short, since their rounding errors would count against the vectors.
    rows = int(np.clip(TILE_ENTRIES // columns, 256, 8192))
    gram = -np.eye(columns)
    for first in range(0, nodes, rows):
        tile = np.hstack([vectors[first : first + rows, :] for vectors in ends])
        with parallel_blas(columns):
            gram += tile.T @ tile
    return float(np.abs(gram).max())


def probe_filter(nodes: int, damped: float, threshold: float, locked_top: float, bound: float) -> Chebyshev:
    """A filter for `nothing_above`, which damps the values up to `damped`.

    Projecting costs more than a sparse product, so the degree is as high as the locked vectors allow:
    what P leaves of them must not grow back, and a third of the way to a proof is enough for one step.
    """
    damped = min(damped, threshold - bound)
    limits = (locked_top, max(min(1e4, 0.1 / bound), 2)), (threshold, nodes ** (1 / 6) * 2)
    return Chebyshev.within(-1, damped, 511, *limits)


def nothing_above(threshold: float, operator: EndOperator, transform: Transform) -> bool:
    """Whether A has no eigenvalue above `threshold`, once the locked vectors are projected out.

    Let x be an eigenvector of PBP with a value μ ≥ τ = f(threshold), and g a Gaussian start vector. Lanczos
    makes the unit vector pⱼ(PBP)·Pg/‖Pg‖, and pⱼ increases above its largest root. So while τ is above all
    roots, |xᵀg| ≤ ‖Pg‖/pⱼ(τ). Over sixteen columns Σ(xᵀg)² has a χ² distribution, and once the bounds add
    up to less than its PROBE_RISK quantile, no such x exists except with that probability. A root above τ is
    a Ritz value, and shows that one does.
    """
    # ‖Pg‖² is itself χ², and exceeds this with probability below e⁻⁴⁰ (Laurent and Massart).
    norm_squared = operator.room + 2 * np.sqrt(40 * operator.room) + 80
    quantile = 2 * gammaincinv(WIDTH / 2, PROBE_RISK)
    tau = transform(threshold)
    # pⱼ(τ) itself can overflow; the ratio pⱼ/pⱼ₋₁ and the logarithm cannot.
    ratio, last_beta, log_p, best = np.ones(WIDTH), np.zeros(WIDTH), np.zeros(WIDTH), np.zeros(WIDTH)
    for alpha, beta in islice(lanczos(operator, transform), PROBE_STEPS):
        ratio, last_beta = (tau - alpha - last_beta / ratio) / beta, beta
        if not (ratio > 0).all():
            return False
        log_p += np.log(ratio)
        best = np.maximum(best, log_p)
        if norm_squared * np.exp(-2 * best).sum() < quantile:
            return True
    return False
