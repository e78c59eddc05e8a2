"""The three checks behind every stored result: residuals, orthonormality, and that nothing is missing."""

from collections.abc import Sequence
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np
import scipy.sparse as sp
from scipy.special import gammaincinv

from eigen_service.certify.result import ORTHOGONALITY, gram_error
from eigen_service.linalg.cpu import CPU
from eigen_service.linalg.kernels import ALL, Array, Kernels
from eigen_service.linalg.layout import WIDTH, Stacked, panels_for
from eigen_service.linalg.operator import FLOAT64, EndOperator
from eigen_service.runtime.cores import parallel_blas
from eigen_service.transforms.filters import Transform
from eigen_service.transforms.lanczos import lanczos
from eigen_storage.records.spectrum import Vectors

if TYPE_CHECKING:
    from eigen_service.linalg.gpu import TorchKernels

MISS_PROBABILITY = 1e-6
RISK = 1e-12
"""The chance that one random test is fooled: a million of them stay within MISS_PROBABILITY."""
PROBE_STEPS = 10**6
"""Several times what a gap as small as the smallest bound can take."""
SKETCH = 4 * WIDTH
TILE_ENTRIES = 2**23


class Residuals:
    """Measures stacks against Ã. All arithmetic is in float64, whatever the vectors are stored in."""

    def __init__(self, matrix: sp.csr_array, kernels: Kernels = CPU) -> None:
        self._matrix, self._kernels = kernels.sparse(matrix, np.float64), kernels

    def of(self, stack: Array, values: np.ndarray) -> np.ndarray:
        """‖Ãu - λu‖ for the first `len(values)` columns."""
        return np.sqrt(self._moments(stack, values)[2])

    def rayleigh(self, vectors: Stacked) -> tuple[np.ndarray, np.ndarray]:
        """The Rayleigh quotients of unit vectors, and their residuals. Other vectors get an infinite one."""
        stack = self._kernels.load(vectors)
        uu, uau, uaau = self._moments(stack, np.zeros(vectors.columns))
        unit = np.abs(uu - 1) <= ORTHOGONALITY
        values = np.divide(uau, uu, out=np.zeros_like(uu), where=unit)
        # ‖Ãu‖² - λ²‖u‖² cancels below 1e-8, which only float64 vectors reach.
        residuals = (
            self.of(stack, values) if vectors.dtype == np.float64 else np.abs(uaau - values * uau) ** 0.5
        )
        return values.clip(-1, 1), np.where(unit, residuals, np.inf)

    def _moments(self, stack: Array, values: np.ndarray) -> np.ndarray:
        if not len(values):
            return np.empty((3, 0))
        padded = np.resize(values, panels_for(len(values)) * WIDTH)
        return self._kernels.moments(self._matrix, stack, padded)[:, : len(values)]


def orthogonality(ends: Sequence[Vectors], among: slice | np.ndarray = ALL) -> float:
    """The largest entry of |UᵀU - I| for (some columns of) these matrices side by side, read in row tiles.

    Sums in float32 are twice as fast, and add a few 1e-6 of their own. A close call is made in float64.
    """
    nodes, columns = ends[0].shape[0], np.arange(sum(vectors.shape[1] for vectors in ends))
    rows, size = int(np.clip(TILE_ENTRIES // len(columns), 256, 8192)), len(columns[among])

    def largest_entry(dtype: np.dtype) -> float:
        bands = ([vectors[first : first + rows, :] for vectors in ends] for first in range(0, nodes, rows))
        with parallel_blas(size):
            return gram_error((np.hstack(band, dtype=dtype)[:, among] for band in bands), size)

    stored = np.result_type(*(vectors.dtype for vectors in ends))
    error = largest_entry(stored)
    return error if stored == FLOAT64 or error < ORTHOGONALITY / 2 else largest_entry(FLOAT64)


def orthogonality_bound(ends: Sequence[Stacked], card: TorchKernels | None = None) -> float:
    """`orthogonality`, or for many vectors a bound on it that costs n·k instead of n·k².

    For a Gaussian G, each row of (UᵀU - I)·G has the length of that row of UᵀU - I times a χ variable, which
    falls below its quantile with probability RISK. An entry lies in a row and, mirrored, in another, so the
    exact figure is needed only among the rows whose bound is too coarse.
    """
    kernels, exactly = (card, card.gram_error) if card else (CPU, orthogonality)
    if sum(vectors.columns for vectors in ends) < 8 * SKETCH:
        return exactly(ends, ALL)
    rng = np.random.default_rng(0)
    sketches = [rng.standard_normal((vectors.columns, SKETCH)) for vectors in ends]
    bounds = np.linalg.norm(_gram_times(ends, sketches, kernels) - np.vstack(sketches), axis=1)
    bounds /= np.sqrt(_chi_squared(SKETCH))
    cleared = bounds <= 0.9 * ORTHOGONALITY  # a cache may round the vectors once more
    exact = 0.0 if cleared.all() else exactly(ends, np.flatnonzero(~cleared))
    return float(bounds[cleared].max(initial=exact))


def _gram_times(ends: Sequence[Stacked], sketches: list[np.ndarray], kernels: Kernels) -> np.ndarray:
    """UᵀU·G, for the rows of G that go with each end."""
    parts = [kernels.empty(panels_for(SKETCH), vectors.shape[0], vectors.dtype) for vectors in ends]
    for vectors, sketch, part in zip(ends, sketches, parts, strict=True):
        kernels.combine(kernels.load(vectors), np.pad(sketch, ((0, -len(sketch) % WIDTH), (0, 0))), part)
    mixed, rows = sum(parts), []
    for vectors, part in zip(ends, parts, strict=True):
        part[:] = mixed
        rows.append(kernels.overlap(kernels.load(vectors), part)[: vectors.columns])
    return np.vstack(kernels.download(*rows))


def _chi_squared(freedom: int) -> float:
    """The value that a sum of so many squared standard normals falls below with probability RISK."""
    return 2 * gammaincinv(freedom / 2, RISK)


def nothing_above(threshold: float, operator: EndOperator, transform: Transform) -> bool:
    """Whether A has no eigenvalue above `threshold`, once the locked vectors are projected out.

    Let x be an eigenvector of PBP with a value μ ≥ τ = f(threshold), and g a Gaussian start vector. Lanczos
    makes the unit vector pⱼ(PBP)·Pg/‖Pg‖, and pⱼ increases above its largest root. So while τ is above all
    roots, |xᵀg| ≤ ‖Pg‖/pⱼ(τ). Over sixteen columns Σ(xᵀg)² has a χ² distribution, and once the bounds add
    up to less than its RISK quantile, no such x exists except with that probability. A root above τ is
    a Ritz value, and shows that one does.
    """
    if threshold >= 1:  # no eigenvalue of Ã lies outside [-1, 1]
        return True
    # ‖Pg‖² is itself χ², and exceeds this with probability below e⁻⁴⁰ (Laurent and Massart).
    norm_squared = operator.room + 2 * np.sqrt(40 * operator.room) + 80
    quantile = _chi_squared(WIDTH)
    tau = transform(threshold)
    # pⱼ(τ) itself can overflow; the ratio pⱼ/pⱼ₋₁ and the logarithm cannot.
    ratio, last_beta, log_p, best = np.ones(WIDTH), np.zeros(WIDTH), np.zeros(WIDTH), np.zeros(WIDTH)
    for alpha, beta in islice(lanczos(operator, transform, operator.random(gaussian=True)), PROBE_STEPS):
        ratio, last_beta = (tau - alpha - last_beta / ratio) / beta, beta
        if not (ratio > 0).all():
            return False
        log_p += np.log(ratio)
        best = np.maximum(best, log_p)
        if norm_squared * np.exp(-2 * best).sum() < quantile:
            return True
    return False
