"""What an adviser is."""

from torch import Tensor

from eigen_trainer.data.problem import Problem
from eigen_trainer.ops.layers import Features
from eigen_trainer.ops.stacking import Stackable


class Adviser(Stackable):
    """`states` works on the whole graph, and `forward` on any of its rows."""

    noisy = False
    """Whether `states` has dropout. Otherwise one call serves training and evaluation."""

    problem: Problem

    def states(self, features: Features) -> Tensor:
        """(..., n, width)."""
        raise NotImplementedError

    def forward(self, states: Tensor) -> Tensor:
        """(..., m, width) → (..., m, C)."""
        raise NotImplementedError
