"""What a source of evidence is, and the forms that they share."""

import math
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from eigen_trainer.data.problem import Problem


class Witness:
    """Made once for a graph, and asked once for each set of training labels."""

    channels: ClassVar[int]
    traits: ClassVar[int]
    most_nodes: ClassVar[float] = math.inf
    """On a larger graph it has no channels."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.width = problem, self.channels_on(problem)

    @classmethod
    def channels_on(cls, problem: Problem) -> int:
        return cls.channels if problem.extent.nodes <= cls.most_nodes else 0

    def __call__(self, y: Tensor, prior: Tensor) -> tuple[Tensor, Tensor]:
        """(n, channels, C) and (n, traits). `prior` is (n, 1, C): the classes' shares of the other labels."""
        raise NotImplementedError

    def silence(self, y: Tensor) -> tuple[Tensor, Tensor]:
        """Its answer where it has no eigenpairs."""
        return y.new_zeros(len(y), self.width, y.shape[1]), y.new_zeros(len(y), self.traits)

    def placed(self, array: np.ndarray) -> Tensor:
        return torch.as_tensor(
            array, dtype=self.problem.placement.dtype, device=self.problem.placement.device
        )


def centred(sums: Tensor, prior: Tensor) -> Tensor:
    """Less what labels drawn from the prior would give."""
    return sums - sums.sum(2, keepdim=True) * prior


def roots(shares: Tensor, prior: Tensor, floor: float = 0) -> Tensor:
    """How far the classes' shares are from the prior, on a scale where their noise is even."""
    return 4 * ((shares.clamp(min=0) + floor).sqrt() - (prior + floor).sqrt())


def fitted_shares(fits: Tensor, prior: Tensor) -> Tensor:
    """The same for a regression's predictions of Y, which may be negative and need not add up to 1."""
    return roots(centred(fits, prior) + prior, prior, 0.003).to(prior.dtype)


def unit_scales(lengths: Tensor) -> Tensor:
    """(n, 1): what brings rows of these lengths to 1. A row that is all rounding error stays short."""
    squares = lengths.square()
    return (squares + 1e-6 * squares.mean()).rsqrt()[:, None]
