"""Adam and SGD on torch's functional interface. Its optimiser classes import the compiler, which takes as
long as importing torch, and wrap each step in hooks that cost more than a small model's update."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.optim.adam import adam
from torch.optim.sgd import sgd

Group = tuple[Iterable[nn.Parameter], float, float]
"""Parameters, their rate and their weight decay."""


@dataclass
class Numbered:
    """A group, with its parameters by their numbers in the optimiser."""

    parameters: dict[int, nn.Parameter]
    lr: float | Tensor
    weight_decay: float


class Optimizer:
    def __init__(self, groups: Iterable[Group]) -> None:
        self.groups: list[Numbered] = []
        self.state: dict[int, dict[str, Tensor]] = defaultdict(dict)
        """By each parameter's number, under torch's names."""
        for parameters, lr, decay in groups:
            numbered = dict(enumerate(parameters, sum(len(each.parameters) for each in self.groups)))
            self.groups.append(Numbered(numbered, float(lr), decay))
        self.device = self.groups[0].parameters[0].device
        if self.device.type == "cuda":
            for group in self.groups:  # a CUDA graph would freeze a plain number, and miss the rate's decay
                group.lr = torch.tensor(group.lr, device=self.device)

    @torch.no_grad()
    def step(self) -> None:
        """Use the gradients up."""
        for group in self.groups:
            if taught := {number: p for number, p in group.parameters.items() if p.grad is not None}:
                weights: list[Tensor] = list(taught.values())
                self._update(group, weights, [p.grad for p in weights], [self.state[n] for n in taught])
                for weight in weights:
                    weight.grad = None

    def _update(self, group: Numbered, weights: list[Tensor], grads: list, states: list[dict]) -> None:
        raise NotImplementedError


class Adam(Optimizer):
    def _update(self, group: Numbered, weights: list[Tensor], grads: list, states: list[dict]) -> None:
        for weight, state in zip(weights, states, strict=True):
            if not state:
                state["step"] = torch.zeros((), dtype=torch.float32, device=self.device)
                state["exp_avg"], state["exp_avg_sq"] = torch.zeros_like(weight), torch.zeros_like(weight)
        means, squares, steps = (
            [each[name] for each in states] for name in ("exp_avg", "exp_avg_sq", "step")
        )
        adam(
            *(weights, grads, means, squares, [], steps),
            fused=True,
            capturable=self.device.type == "cuda",
            amsgrad=False,
            beta1=0.9,
            beta2=0.999,
            lr=group.lr,
            weight_decay=group.weight_decay,
            eps=1e-8,
            maximize=False,
        )


class SGD(Optimizer):
    def __init__(self, groups: Iterable[Group], momentum: float) -> None:
        super().__init__(groups)
        self.momentum = momentum

    def _update(self, group: Numbered, weights: list[Tensor], grads: list, states: list[dict]) -> None:
        for weight, state in zip(weights, states, strict=True):
            if self.momentum and not state:
                state["momentum_buffer"] = torch.zeros_like(weight)
        sgd(
            *(weights, grads, [state["momentum_buffer"] for state in states if state]),
            fused=True,
            weight_decay=group.weight_decay,
            momentum=self.momentum,
            lr=group.lr,  # type: ignore[arg-type]
            dampening=0,
            nesterov=False,
            maximize=False,
        )
