"""A model of the block solver's work, fitted on citation and social graphs. It only steers.

The unit is the time of one matrix entry in a sparse product with a panel.
"""

import numpy as np

from eigen_service.linalg.cpu import ROW_COST
from eigen_service.linalg.layout import WIDTH
from eigen_service.linalg.operator import EndOperator
from eigen_service.linalg.pairs import values_of
from eigen_service.runtime.cores import thread_count
from eigen_service.transforms.filters import Chebyshev

PANEL = 2.5
"""One row of a product of two panels."""
PAIRED = 1.6
"""The same, where two panels share a pass over the basis."""
RITZ = 0.4
"""The convergence checks, per cubed basis size."""
MANY_PAIRS = 512
UNIT_SECONDS = 2e-9
"""On one fast core, in float32."""


def seconds(work: float, dtype: np.dtype) -> float:
    """Products are bound by memory, so further cores gain less and less."""
    return UNIT_SECONDS * work * dtype.itemsize / 4 / thread_count() ** 0.6


def block_width(count: int) -> int:
    """Two panels at a time read the basis half as often, but the first pairs take twice as many vectors."""
    return WIDTH if count < MANY_PAIRS else 2 * WIDTH


def expected_basis(count: int, gain: float | np.ndarray, bound: float) -> np.ndarray:
    """The vectors needed for `count` pairs, when the filter amplifies the last of them by `gain`."""
    width = block_width(count)
    delay = 1.375 * width * np.log(1 / bound)
    return 1.05 * count + 2 * width + (1.15 * count + delay) / np.arccosh(np.maximum(gain, 1.001))


def product(operator: EndOperator) -> float:
    return operator.matrix.nnz + ROW_COST * operator.size


def lanczos_step(operator: EndOperator) -> float:
    """All of a step but its products and a basis: projecting out the locked vectors, and normalising."""
    return PANEL * operator.size * (2 * (operator.size - operator.room) / WIDTH + 9)


def solve(operator: EndOperator, count: int, degree: np.ndarray, basis: np.ndarray) -> np.ndarray:
    steps, panel = basis / WIDTH, PANEL if block_width(count) == WIDTH else PAIRED
    orthogonalising_and_rotating = operator.size * (panel * steps + PAIRED * 0.75 * count / WIDTH)
    step = degree * product(operator) + lanczos_step(operator) + orthogonalising_and_rotating
    return steps * step + RITZ * basis**3


def probe_filter(operator: EndOperator, damped: float, threshold: float, bound: float) -> Chebyshev:
    """A filter for `nothing_above`, which damps the values up to `damped`.

    Its products should outweigh the projection after them, but what P leaves of the locked vectors must not
    grow back, and a third of the way to a proof is enough for one step.
    """
    line = Chebyshev.within(-1, min(damped, threshold - bound), 1)
    proof = line.degree_for(threshold, 8 * np.sqrt(operator.size))
    degree = np.clip(10 * lanczos_step(operator) / product(operator), proof / 500, proof / 3)
    locked = values_of(operator.locked).max(initial=threshold), min(1e4, 0.1 / bound)
    return Chebyshev.within(line.low, line.cut, degree, locked)
