"""Clenshaw's algorithm for a Chebyshev series, with a layer of a network in each of its steps."""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from eigen_storage.system.simd import LANES
from eigen_trainer.ops import kernels
from eigen_trainer.ops.dropout import Dropout
from eigen_trainer.ops.filters.polynomial import CHEBYSHEV, PolynomialTerm, Recurrence, polynomial
from eigen_trainer.ops.kernels import clenshaw
from eigen_trainer.ops.layers import affine, starting_weight
from eigen_trainer.ops.sparse import Sparse
from eigen_trainer.ops.stacking import Stackable


class ClenshawSeries(Stackable):
    """The steps alone: Σ_l α_l P_{K-l}(Ã) H*. It starts as the identity."""

    def __init__(self, order: int, basis: Recurrence = CHEBYSHEV) -> None:
        super().__init__()
        self.alpha, self.basis = nn.Parameter(torch.eye(order + 1)[order].clone()), basis

    def forward(self, start: Tensor, operator: Sparse) -> Tensor:
        return polynomial([PolynomialTerm(start, self.alpha.flip(-1), operator, self.basis)]).view_as(start)


class ClenshawLayers(ClenshawSeries):
    """From two zero states, for l = 0 … K:

        S = 2Ã H_{l-1} − H_{l-2} + α_l H*        H_l = θ_l (S W_l + b_l) + (1 − θ_l) S

    With `activation`, ReLU and dropout follow all but the last two layers. In the basis `POWERS`,
    S = Ã H_{l-1} + α_l H*, which is Horner's rule.
    """

    theta: Tensor

    def __init__(
        self,
        size: int,
        order: int,
        lam: float,
        dropout: float,
        activation: bool,
        basis: Recurrence = CHEBYSHEV,
    ) -> None:
        super().__init__(order, basis)
        self.dropout, self.activated = Dropout(dropout), order - 1 if activation else 0
        self.weight = starting_weight(size, order + 1, size, size)
        self.bias = nn.Parameter(torch.zeros(order + 1, size))
        theta = [min(1.0, math.log(lam / (layer or order) + 1)) for layer in range(order + 1)]
        self.constant("theta", torch.tensor(theta))

    def forward(self, start: Tensor, operator: Sparse) -> Tensor:
        if not kernels.serves(start):
            return self.plainly(start, operator)
        masks = self.dropout.compiled(start.shape[-2], start.shape[-1] + LANES, self.activated)
        inputs = [each if start.dim() == 3 else each[None] for each in (start, *self._steps())]
        ladder = clenshaw.Ladder(operator.factored, self.basis, masks, operator.memory)
        return _Fused.apply(ladder, torch.is_grad_enabled(), *inputs).view(start.shape)

    def _steps(self) -> tuple[Tensor, Tensor, Tensor]:
        """α, and each layer's affine map with θ folded in."""
        theta = self.theta[..., None]
        identity = torch.eye(self.weight.shape[-1], dtype=theta.dtype, device=theta.device)
        return self.alpha, identity.lerp(self.weight, theta[..., None]), theta * self.bias

    def plainly(self, start: Tensor, operator: Sparse) -> Tensor:
        """The same in torch's operations, for any type and device."""
        (alphas, mixes, shifts), states = self._steps(), list[Tensor]()
        steps = zip(alphas.unbind(-1), mixes.unbind(-3), shifts.unbind(-2), strict=True)
        for layer, (alpha, mix, shift) in enumerate(steps):
            s = alpha[..., None, None] * start
            if layer > 0:
                s = s.add(operator.times(states[-1]), alpha=self.basis.a)
            if layer > 1 and self.basis.c:
                s = s.sub(states[-2], alpha=self.basis.c)
            h = affine(s, mix, shift)
            if layer < self.activated:
                # These states start at exactly 0, where torch's ReLU would leave them for good.
                h = self.dropout(h * (h >= 0))
            states = [*states[-1:], h]
        return states[-1]


class _Fused(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, ladder: clenshaw.Ladder, learning: bool, *inputs: Tensor) -> Tensor:
        out, *tape = clenshaw.forward(ladder, inputs, learning)
        ctx.ladder = ladder
        ctx.save_for_backward(*inputs[:3], *tape)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        return None, None, *clenshaw.backward(ctx.ladder, ctx.saved_tensors, grad)
