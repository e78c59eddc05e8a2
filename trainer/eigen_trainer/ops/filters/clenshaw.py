"""Clenshaw's algorithm for a Chebyshev series, with a layer of a network in each of its steps."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from eigen_trainer.ops import kernels
from eigen_trainer.ops.filters.polynomial import CHEBYSHEV, PolynomialTerm, Recurrence, polynomial
from eigen_trainer.ops.kernels import clenshaw
from eigen_trainer.ops.kernels.masking import Mask
from eigen_trainer.ops.layers import dropout, starting_weight
from eigen_trainer.ops.sparse import Sparse


class ClenshawSeries(nn.Module):
    """The steps alone: Σ_l α_l P_{K-l}(Ã) H*. It starts as the identity."""

    def __init__(self, order: int, basis: Recurrence = CHEBYSHEV) -> None:
        super().__init__()
        self.alpha, self.basis = nn.Parameter(torch.eye(order + 1)[order].clone()), basis

    def forward(self, start: Tensor, operator: Sparse) -> Tensor:
        return polynomial([PolynomialTerm(start, self.alpha.flip(0), operator, self.basis)], 1)[0]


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
        self.dropout, self.activated = dropout, order - 1 if activation else 0
        self.weight = starting_weight(size, order + 1, size, size)
        self.bias = nn.Parameter(torch.zeros(order + 1, size))
        theta = [min(1.0, math.log(lam / (layer or order) + 1)) for layer in range(order + 1)]
        self.register_buffer("theta", torch.tensor(theta), persistent=False)

    def forward(self, start: Tensor, operator: Sparse) -> Tensor:
        if not kernels.serves(start):
            return self.plainly(start, operator)
        masks = [Mask.draw(self.dropout if self.training else 0) for _ in range(self.activated)]
        return _Fused.apply(
            (operator.parts, self.basis, masks), torch.is_grad_enabled(), start, *self._steps()
        )

    def _steps(self) -> tuple[Tensor, Tensor, Tensor]:
        """α, and each layer's affine map with θ folded in."""
        theta = self.theta[:, None]
        identity = torch.eye(self.weight.shape[1], dtype=theta.dtype, device=theta.device)
        return self.alpha, identity.lerp(self.weight, theta[:, None]), theta * self.bias

    def plainly(self, start: Tensor, operator: Sparse) -> Tensor:
        """The same in torch's operations, for any type and device."""
        before = earlier = torch.zeros_like(start)
        for layer, (alpha, mix, shift) in enumerate(zip(*self._steps(), strict=True)):
            s = (alpha * start).sub(earlier, alpha=self.basis.c)
            h = torch.addmm(shift, s.add(operator.times(before), alpha=self.basis.a) if layer else s, mix)
            if layer < self.activated:
                # These states start at exactly 0, where the slope of torch's ReLU would leave them for good.
                h = dropout(h.masked_fill(h < 0, 0), self.dropout, self.training)
            before, earlier = h, before
        return before


class _Fused(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, plan: tuple[tuple[Tensor, ...], Recurrence, Sequence[Mask]], learning: bool, *inputs: Tensor
    ) -> Tensor:
        matrix, basis, masks = ctx.plan = plan
        out, tape = clenshaw.forward(matrix, basis, inputs, masks, learning)
        ctx.save_for_backward(*inputs, *(torch.from_numpy(each) for pair in tape for each in pair))
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (matrix, basis, masks), saved = ctx.plan, ctx.saved_tensors
        kept = kernels.arrays(*saved[4:])
        tape = list(zip(kept[::2], kept[1::2], strict=True))
        return None, None, *clenshaw.backward(matrix, basis, saved[:4], masks, tape, grad)
