"""What all the *other* training labels say of each node.

Y is (n, C): one-hot on the training nodes, and 0 elsewhere. Every term is linear in Y before it is scaled, so
a node's own label can be taken out exactly, and a model may train on the evidence with no masking.
"""

import torch
from torch import Tensor

from eigen_trainer.data.evidence.hops import HopCounts
from eigen_trainer.data.evidence.kernels import KernelRidge
from eigen_trainer.data.evidence.ridge import Ridge
from eigen_trainer.data.evidence.source import Witness
from eigen_trainer.data.evidence.spectral import BandSums
from eigen_trainer.data.problem import Problem

WITNESSES = (HopCounts, BandSums, BandSums, Ridge, KernelRidge)
TRAITS = sum(each.traits for each in WITNESSES)


def channels_on(problem: Problem) -> int:
    return sum(each.channels_on(problem) for each in WITNESSES)


@torch.no_grad()
def evidence(problem: Problem, k: int, y: Tensor) -> Tensor:
    """(n, channels·C + TRAITS).

    A channel has a number for each class. The traits after them depend on no label's value. What would come
    from eigenpairs that `k` leaves out is 0.
    """
    others = y.sum(0) - y + 1
    prior = (others / others.sum(1, keepdim=True))[:, None]
    channels, traits = zip(*(each(y, prior) for each in problem.once(_witnesses, k)), strict=True)
    return torch.cat([*(each.flatten(1) for each in channels), *traits], 1)


def _witnesses(problem: Problem, k: int) -> list[Witness]:
    top, bottom = problem.bands(k)
    bands = BandSums(problem, top), BandSums(problem, bottom)
    return [HopCounts(problem), *bands, Ridge(problem, top), KernelRidge(problem, top, bottom)]
