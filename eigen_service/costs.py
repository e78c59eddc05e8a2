"""A model of the block solver's work, fitted on citation and social graphs. It only steers.

The unit is the time of one matrix entry in a sparse product with a panel.
"""

import numpy as np

from eigen_service.operator import EndOperator
from eigen_service.panels.cpu import ROW_COST
from eigen_service.panels.layout import WIDTH

PANEL = 2.5
"""One row of a product of two panels."""
RITZ = 0.4
"""The convergence checks, per cubed basis size."""


def expected_basis(count: int, gain: float | np.ndarray, bound: float) -> np.ndarray:
    """The vectors needed for `count` pairs, when the filter amplifies the last of them by `gain`."""
    delay = 22 * np.log(1 / bound)
    return 1.05 * count + 2 * WIDTH + (1.15 * count + delay) / np.arccosh(np.maximum(gain, 1.001))


def product(operator: EndOperator) -> float:
    return operator.matrix.nnz + ROW_COST * operator.size


def lanczos_step(operator: EndOperator) -> float:
    """All of a step but its products and a basis: projecting out the locked vectors, and normalising."""
    return PANEL * operator.size * (2 * (operator.size - operator.room) / WIDTH + 9)


def solve(operator: EndOperator, count: int, degree: np.ndarray, basis: np.ndarray) -> np.ndarray:
    steps = basis / WIDTH
    orthogonalising_and_rotating = PANEL * operator.size * (steps + 0.75 * count / WIDTH)
    step = degree * product(operator) + lanczos_step(operator) + orthogonalising_and_rotating
    return steps * step + RITZ * basis**3
