"""The solvers, and which of them runs.

| Component, once twins are merged                    | Solver                                  |
|-----------------------------------------------------|-----------------------------------------|
| under 500 nodes, or at most 2.5k + 128              | `dense`, whatever was asked for         |
| any other, if a solver was named                    | that one                                |
| any other, if ranks were given                      | `slepc`                                 |
| at most 3k + 900 nodes, if that fits in memory      | `dense`                                 |
| the rest                                            | `block`                                 |

`dense` gives a component's whole spectrum at once. The others find one end at a time, inside `search`.
"""

from importlib import import_module
from math import sqrt

import numpy as np

from eigen_service.request import Request
from eigen_service.solvers.base import Solver
from eigen_service.solvers.dense import WORKSPACE

ITERATIVE = ("block", "slepc", "arpack")
"""Modules of this package that define `solve`, in the order in which they stand in for each other."""


def largest_dense(request: Request, spare: float) -> float:
    """The size up to which components go to LAPACK, given `spare` bytes of memory."""
    if request.solver == "dense":
        return float("inf")
    # Closer to the whole space than this, a Krylov basis would be the whole space.
    always = max(499, 2.5 * request.k + 128)
    if request.solver == "auto" and not request.ranks:
        return max(always, min(3 * request.k + 900, sqrt(spare / (WORKSPACE + 8))))
    return always


def entry_bytes(solver: str, dtype: np.dtype) -> int:
    """Memory for one entry of a basis. ARPACK and SLEPc work on copies, in float64."""
    return dtype.itemsize if solver == "block" else 20


def chain(request: Request) -> tuple[str, ...]:
    """The solver to try first, and those that follow if it is missing, fails or cannot be certified."""
    return ITERATIVE[ITERATIVE.index(request.first_solver) :]


def load(name: str) -> Solver:
    return import_module(f"{__name__}.{name}").solve
