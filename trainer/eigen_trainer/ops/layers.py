"""Layers that are fast on sparse features. Each serves one fit or a stack, so signals are (..., n, w)."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from eigen_trainer.ops import kernels
from eigen_trainer.ops.dropout import Dropout
from eigen_trainer.ops.kernels import perceptron
from eigen_trainer.ops.kernels.masking import Noise
from eigen_trainer.ops.sparse import Sparse
from eigen_trainer.ops.stacking import Stackable

Features = Tensor | Sparse


def dropped(x: Features, dropout: Dropout, relu: bool = False) -> Features:
    """Sparse features are dropped on their non-zeros only, which is the same thing."""
    if not isinstance(x, Sparse):
        return dropout(x, relu)
    row = x.values[None]
    return x if (left := dropout(row)) is row else x.with_values(left.squeeze(-2))


def affine(x: Features, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """x @ weight + bias. The fits of a stack may share one x."""
    if isinstance(x, Sparse):
        return x.times(weight, bias)
    if kernels.serves(x):  # for a few outputs, BLAS is up to four times faster with the weight this way round
        weight = weight.mT.contiguous().mT
    if weight.dim() == 2:
        return nn.functional.linear(x, weight.T, bias)
    x = x.expand(len(weight), -1, -1)
    return x.bmm(weight) if bias is None else torch.baddbmm(bias[:, None], x, weight)


def starting_weight(inputs: int, *shape: int) -> nn.Parameter:
    """As `nn.Linear` with that many inputs starts."""
    bound = 1 / math.sqrt(inputs)
    return nn.Parameter(torch.empty(shape).uniform_(-bound, bound))


class Linear(nn.Module):
    """Dropout, then an affine map.

    It starts as `nn.Linear` does, but the weight is (inputs, outputs): a sparse product reads it by rows.
    """

    def __init__(self, inputs: int, outputs: int, dropout: float, relu: bool = False) -> None:
        """With `relu`, dense input passes through a ReLU first."""
        super().__init__()
        self.weight, self.bias = starting_weight(inputs, inputs, outputs), starting_weight(inputs, outputs)
        self.dropout, self.relu = Dropout(dropout), relu

    def forward(self, x: Features) -> Tensor:
        return affine(dropped(x, self.dropout, self.relu), self.weight, self.bias)


class MLP(Stackable):
    """Dropout, linear, ReLU, dropout, linear."""

    def __init__(
        self, inputs: int, hidden: int, outputs: int, dropout: float, input_dropout: float | None = None
    ) -> None:
        super().__init__()
        self.hidden = hidden
        self.first = Linear(inputs, hidden, dropout if input_dropout is None else input_dropout)
        self.second = Linear(hidden, outputs, dropout, relu=True)

    def forward(self, x: Features) -> Tensor:
        first, second = self.first, self.second
        if not (isinstance(x, Sparse) and kernels.serves(x.values)):
            return second(first(x))
        sizes = [each.hidden for each in self.members]
        masks = first.dropout.compiled(1, len(x.values)), second.dropout.compiled(x.shape[0], max(sizes))
        weights = [first.weight, first.bias, second.weight, second.bias]
        if first.weight.dim() == 3:
            return _SparseMLP.apply(x, sizes, masks, *weights)
        return _SparseMLP.apply(x, sizes, masks, *(each[None] for each in weights))[0]


def encoder(inputs: int, hidden: int, outputs: int, dropout: float) -> nn.Module:
    """An `MLP`, or without a hidden layer a `Linear`."""
    return MLP(inputs, hidden, outputs, dropout) if hidden else Linear(inputs, outputs, dropout)


class _SparseMLP(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, x: Sparse, sizes: list[int], masks: tuple[Noise, Noise], *weights: Tensor
    ) -> Tensor:
        each = [
            perceptron.forward(x.parts, tuple(w[s] for w in weights), (masks[0].of(s), masks[1].of(s)))
            for s in range(len(sizes))
        ]
        ctx.x, ctx.scales, ctx.kept = x, masks[1].scales, [rest for _, *rest in each]
        ctx.save_for_backward(weights[2])
        return torch.stack([out for out, *_ in each])

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, [w2] = ctx.x, ctx.saved_tensors
        each = [
            perceptron.backward((*x.parts[:2], values), x.shape[1], hidden, w2[s], grad[s], ctx.scales[s])
            for s, (values, hidden) in enumerate(ctx.kept)
        ]
        return None, None, None, *map(torch.stack, zip(*each, strict=True))
