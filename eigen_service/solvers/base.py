"""What an iterative solver is asked, and what it answers."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from eigen_service.linalg.kernels import Array
from eigen_service.linalg.layout import Stacked
from eigen_service.linalg.operator import EndOperator
from eigen_service.linalg.workspace import Workspace
from eigen_service.request import Request
from eigen_service.transforms.filters import Chebyshev, Transform
from eigen_service.transforms.goal import Goal

LARGEST_INT32 = 2**31 - 1


@dataclass(frozen=True, eq=False)
class Eigenproblem:
    """Find the largest eigenpairs of an operator that are orthogonal to its locked vectors."""

    operator: EndOperator
    transform: Transform
    goal: Goal
    count: int
    """About how many pairs the goal will want."""
    limit: int
    """Never converge more than these."""
    bound: float
    """The residual under A that the pairs are expected to need."""
    basis: int
    """How many vectors a block Krylov method is expected to need."""
    capacity: int
    """How many vectors of the operator's size fit in memory."""
    request: Request
    workspace: Workspace
    keep: Callable[[Array, int], Stacked]
    """Copies so many columns of a stack on the operator's device to where they last."""
    report: Callable[[float], None]
    """Takes the share of the work that is done."""
    margin: float = 1.0
    """The share of their bound that the residuals may use."""

    def aim(self, theta: np.ndarray) -> tuple[int, float]:
        """How many of these descending Ritz values of B to converge, and to what residual under A."""
        values = self.transform.inverse(theta)
        wanted = min(self.goal.wanted(values, self.bound), self.limit)
        return wanted, self.margin * self.goal.bound_with(values[:wanted], self.bound)

    @property
    def polynomial(self) -> Chebyshev:
        """The transform. Only the block solver is ever given another kind."""
        assert isinstance(self.transform, Chebyshev)
        return self.transform

    def one_vector_sizes(self) -> tuple[int, int]:
        """The pairs to ask of a solver that must be told their number in advance, and its basis size."""
        count = min(self.count + self.count // 32 + 4, self.limit)
        return count, min(count + max(count // 2, 32), self.capacity)


class Solver(Protocol):
    def __call__(self, problem: Eigenproblem) -> Stacked:
        """Orthonormal approximations, in the operator's precision, which outlive the call.

        They are measured and probed afterwards, so a solver may return too few, or skip repeated values.
        """
