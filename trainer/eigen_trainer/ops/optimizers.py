"""Adam and SGD for a stack, in which each fit has its own rates and is at its own step.

All that changes is on the device and changes in place, as a CUDA graph needs.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from eigen_trainer.ops import kernels
from eigen_trainer.ops.kernels import adam
from eigen_trainer.ops.stacking import joined

EPSILON = 1e-8


class Group(NamedTuple):
    """Parameters that learn alike: by Adam, or with a `momentum` by SGD."""

    parameters: Iterable[nn.Parameter]
    lr: float
    decay: float
    momentum: float | None = None


@dataclass(frozen=True, eq=False)
class Slot:
    """One weight of one fit, and what the optimiser remembers of it, by the names it has in a checkpoint."""

    group: Group
    state: dict[str, Tensor]


class Schedule(NamedTuple):
    """A fit that has taken `steps`, and whose rates are multiplied by `factor` after `every` so many."""

    steps: int
    factor: float
    every: int


def slots(groups: Iterable[Group]) -> list[Slot]:
    found, counts = [], Counter[int]()
    for group in groups:
        sgd = int(group.momentum is not None)
        for weight in group.parameters:
            names = ["momentum_buffer"] if sgd else ["exp_avg", "exp_avg_sq"]
            state = {f"optimizer{sgd}/{counts[sgd]}.{name}": torch.zeros_like(weight) for name in names}
            found.append(Slot(group, state))
            counts[sgd] += 1
    return found


class Optimizer:
    def __init__(
        self, groups: Iterable[Group], slots: Sequence[Sequence[Slot]], schedules: Sequence[Schedule]
    ) -> None:
        """`groups` are the stack's. Each fit's `slots` go on showing its part of the state."""
        self.weights = [weight for group in groups for weight in group.parameters]
        like, fits = self.weights[0], len(schedules)
        exact = {"dtype": torch.float64, "device": like.device}
        self._states = [
            [
                x.view(fits, -1)
                for x in (weight.detach(), *(joined([s.state[n] for s in own]) for n in own[0].state))
            ]
            for weight, *own in zip(self.weights, *slots, strict=True)
        ]
        """For each weight: itself and what is remembered of it, all (S, size)."""
        table = [[(s.group.lr, s.group.decay, s.group.momentum or 0) for s in own] for own in slots]
        self._lrs, *rest = torch.tensor(table, **exact).permute(2, 1, 0).contiguous()[..., None]  # type: ignore[arg-type]
        self._decays, self._momenta = (each.to(like.dtype).unbind() for each in rest)
        self._steps, self._factors, self._every = torch.tensor(schedules, **exact).T.contiguous()[..., None]  # type: ignore[arg-type]
        self._betas = torch.tensor(adam.BETAS, **exact)[:, None, None]  # type: ignore[arg-type]

    @torch.no_grad()
    def step(self) -> None:
        dtype, fits = self.weights[0].dtype, len(self._steps)
        lrs = self._lrs * self._factors ** (self._steps // self._every)
        first, second = 1 - self._betas ** self._steps.add_(1)
        root = second.sqrt()  # Adam's corrections for the moments' bias go into its rate and its ε
        rates, floors = (lrs * (root / first)).to(dtype), (EPSILON * root).to(dtype)
        by_adam, on_host = [], kernels.arrays(rates, floors) if kernels.serves(rates) else None
        for at, (taught, (weight, *state)) in enumerate(zip(self.weights, self._states, strict=True)):
            if taught.grad is None:
                continue
            grad = taught.grad.reshape(fits, -1)
            if len(state) == 1:
                _sgd((weight, grad, *state), lrs[at].to(dtype), self._decays[at], self._momenta[at])
            elif on_host:
                adam.step(*kernels.arrays(grad), *self._arrays[at], on_host[0][at], on_host[1])
            else:
                by_adam.append((weight, grad, *state, rates[at], self._decays[at]))
        if by_adam:
            _adam(by_adam, floors)

    @cached_property
    def _arrays(self) -> list[tuple[np.ndarray, ...]]:
        """Each weight's states and decays, as the CPU's kernel takes them."""
        return [kernels.arrays(*own, decays) for own, decays in zip(self._states, self._decays, strict=True)]

    def zero_grad(self) -> None:
        for weight in self.weights:
            weight.grad = None


def _adam(table: Sequence[tuple[Tensor, ...]], floors: Tensor) -> None:
    """The steps that all fits take alike are one launch for all the weights."""
    weights, grads, means, squares, rates, decays = map(list, zip(*table, strict=True))
    grads = list(map(torch.addcmul, grads, weights, decays, strict=True))
    torch._foreach_lerp_(means, grads, 1 - adam.BETAS[0])
    torch._foreach_mul_(squares, adam.BETAS[1])
    torch._foreach_addcmul_(squares, grads, grads, 1 - adam.BETAS[1])
    roots = [root.add_(floors) for root in torch._foreach_sqrt(squares)]
    torch._foreach_addcdiv_(weights, list(map(torch.mul, means, rates, strict=True)), roots, -1)


def _sgd(state: tuple[Tensor, ...], rates: Tensor, decays: Tensor, momenta: Tensor) -> None:
    weights, grads, velocities = state
    torch.addcmul(grads.addcmul(weights, decays), velocities, momenta, out=velocities)
    weights.addcmul_(velocities, rates, value=-1)
