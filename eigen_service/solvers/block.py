"""Block Krylov-Schur on a spectral transform (Stewart 2002; Zhou and Saad 2008).

The transform does most of the work in cheap sparse products, which keeps the basis small. Panels turn the
orthogonalisation against it into matrix products, and a block of start vectors finds as many copies of a
repeated value at once.
"""

from math import ceil

import numpy as np

from eigen_service.linalg.layout import WIDTH, Stacked, panels_for
from eigen_service.linalg.pairs import values_of
from eigen_service.solvers.base import Eigenproblem
from eigen_service.solvers.journal import Journal
from eigen_service.solvers.krylov import KrylovSpace
from eigen_service.transforms import costs
from eigen_storage.errors import SolverError

SAFETY = 0.6
"""Residuals are only estimated here, so they must be this far under the bound."""
RESTARTS = 30
LARGE_BASIS = 1000
"""From this size on, an early check that fails costs more than the vectors that it might save."""


def solve(problem: Eigenproblem) -> Stacked:
    operator, transform = problem.operator, problem.transform
    width = costs.block_width(problem.count)
    capacity = _capacity(problem, width)
    identity = f"{transform} {operator.dtype} {width} {capacity} {values_of(operator.locked).tolist()}"
    space = KrylovSpace(operator, transform, width, capacity, Journal(problem.workspace.folder, identity))
    due, restarts = int(0.95 * problem.basis) if problem.basis < LARGE_BASIS else problem.basis, 0
    while True:
        while space.size < min(due, capacity):
            space.extend()
            problem.report(min(space.size / problem.basis, 1) ** 1.5)
        theta, y, residuals = space.ritz()
        wanted, bound = problem.aim(theta)
        converged = int(np.append(residuals > SAFETY * bound, True).argmax())

        full = space.size == capacity
        # A wanted value that stays in the damped interval means that the filter reaches too few.
        starved = theta[:wanted].min() < transform.floor and (converged or restarts)
        if converged >= wanted or (full and (starved or restarts == RESTARTS)):
            count = min(converged, panels_for(wanted + WIDTH // 2) * WIDTH)
            vectors = problem.keep(space.eigenvectors(theta[:count], y[:, :count]), count)
            problem.workspace.clear("*.basis")
            return vectors
        if full:
            keep = min(ceil((wanted + capacity) / 2 / width) * width, capacity - 2 * width)
            space.restart(theta[:keep], y[:, :keep])
            restarts += 1
        # A check costs size³, so it waits for as many vectors as the missing pairs are likely to need.
        due = space.size + max(min(wanted - converged, wanted // 4), space.size // 24, WIDTH)


def _capacity(problem: Eigenproblem, width: int) -> int:
    """A basis that seldom needs a restart, if memory allows. Pages that it never reaches cost nothing."""
    roomy = min(int(1.4 * problem.basis), 3 * problem.count + 20 * WIDTH) + 4 * WIDTH
    blocks = min(roomy, problem.capacity - width) // width
    if blocks < 3:
        raise SolverError("too little of the space is left for a Krylov basis")
    return blocks * width
