"""What all the *other* training labels say of each node.

Y is (n, C): one-hot on the training nodes, and 0 elsewhere. Every term is linear in Y before it is scaled, so
a node's own label can be taken out exactly, and a model may train on the evidence with no masking.
"""

import weakref
from collections.abc import Callable
from functools import lru_cache, partial

import torch
from torch import Tensor

from eigen_trainer.data.evidence.hops import HopCounts
from eigen_trainer.data.evidence.kernels import NeighbourKernel, SpectralKernels
from eigen_trainer.data.evidence.ridge import Ridge
from eigen_trainer.data.evidence.spectral import BandSums
from eigen_trainer.data.problem import Problem

WITNESSES = (HopCounts, BandSums, BandSums, Ridge, SpectralKernels, NeighbourKernel)
TRAITS = sum(each.traits for each in WITNESSES)
KEPT_KS = 2
"""As many as the models' own sweeps try. A user's may bring a new k with every trial."""


def channels_on(problem: Problem) -> int:
    return sum(each.channels_on(problem) for each in WITNESSES)


def evidence(problem: Problem, k: int, y: Tensor) -> Tensor:
    """(n, channels·C + TRAITS).

    A channel has a number for each class. The traits after them depend on no label's value. What would come
    from eigenpairs that `k` leaves out is 0.
    """
    return problem.once(_hearings)(k).on(y)


class _Hearing:
    """The witnesses for one k. What they say is kept for other fits on the split, while memory is ample."""

    def __init__(self, problem: Problem, k: int) -> None:
        top, bottom = problem.bands(k)
        bands = BandSums(problem, top), BandSums(problem, bottom)
        kernels = SpectralKernels(problem, top, bottom), NeighbourKernel(problem)
        self._witnesses = [HopCounts(problem), *bands, Ridge(problem, top), *kernels]
        self._placement, self._said = problem.placement, dict[bytes, Tensor]()

    @torch.no_grad()
    def on(self, y: Tensor) -> Tensor:
        if (key := y.nonzero().numpy(force=True).tobytes()) in self._said:
            return self._said[key]
        others = y.sum(0) - y + 1
        prior = (others / others.sum(1, keepdim=True))[:, None]
        channels, traits = zip(*(each(y, prior) for each in self._witnesses), strict=True)
        said = torch.cat([*(each.flatten(1) for each in channels), *traits], 1)
        if (len(self._said) + 1) * said.nbytes < self._placement.free_bytes() // 4:
            self._said[key] = said
        return said


def _hearings(problem: Problem) -> Callable[[int], _Hearing]:
    """The problem keeps them. If they kept it too, U would stay on the device until a garbage collection."""
    return lru_cache(KEPT_KS)(partial(_Hearing, weakref.proxy(problem)))
