"""What an iterative solver is asked, and what it answers."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from eigen_service.goal import Goal
from eigen_service.operator import EndOperator
from eigen_service.panels.layout import Stacked
from eigen_service.request import Request
from eigen_service.transforms import Transform
from eigen_service.workspace import Workspace


@dataclass(frozen=True, eq=False)
class Problem:
    """Find the largest eigenpairs of an operator that are orthogonal to its locked vectors."""

    operator: EndOperator
    transform: Transform
    goal: Goal
    count: int
    """About how many pairs the goal will want."""
    limit: int
    """Never converge more than these."""
    bound: float
    """The residual to reach under A."""
    capacity: int
    """How many vectors of the operator's size fit in memory."""
    request: Request
    workspace: Workspace
    report: Callable[[int], None]
    """Takes the number of pairs that have converged."""

    def wanted(self, theta: np.ndarray) -> int:
        """How many of these descending Ritz values of B to converge."""
        return min(self.goal.wanted(self.transform.inverse(theta), self.bound), self.limit)


class Solver(Protocol):
    def __call__(self, problem: Problem) -> Stacked:
        """Orthonormal approximations, in the operator's precision.

        They are measured and probed afterwards, so a solver may return too few, or skip repeated values.
        """
