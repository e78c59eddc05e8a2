"""Layers that are fast on sparse features and on the CPU. They draw from torch's global generator."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from eigen_trainer.ops import kernels
from eigen_trainer.ops.kernels import masking, perceptron
from eigen_trainer.ops.kernels.masking import Mask
from eigen_trainer.ops.sparse import Sparse

Features = Tensor | Sparse


def dropout(x: Tensor, rate: float, training: bool, relu: bool = False) -> Tensor:
    """Dropout, after a ReLU if asked, in one pass over x."""
    if not training or rate == 0:
        return x.relu() if relu else x
    if kernels.serves(x):
        return _Dropout.apply(x, Mask.draw(rate), relu)
    return nn.functional.dropout(x.relu() if relu else x, rate)


def drop_features(x: Features, rate: float, training: bool) -> Features:
    """Sparse features are dropped on their non-zeros only, which is the same thing."""
    if not isinstance(x, Sparse):
        return dropout(x, rate, training)
    return x.with_values(dropout(x.values, rate, training)) if training and rate else x


def affine(x: Features, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """x @ weight + bias."""
    if isinstance(x, Sparse):
        return x.times(weight, bias)
    # For a few outputs, BLAS is up to four times faster with the weight the other way round.
    return nn.functional.linear(x, weight.T.contiguous(), bias)


def starting_weight(inputs: int, *shape: int) -> nn.Parameter:
    """As `nn.Linear` with that many inputs starts."""
    bound = 1 / math.sqrt(inputs)
    return nn.Parameter(torch.empty(shape).uniform_(-bound, bound))


class _Dropout(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, mask: Mask, relu: bool) -> Tensor:
        out = masking.drop(x, mask, x if relu else None)
        ctx.mask = mask
        ctx.save_for_backward(out if relu else None)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        return masking.drop(grad, ctx.mask, *ctx.saved_tensors), None, None


class Linear(nn.Module):
    """Dropout, then an affine map.

    It starts as `nn.Linear` does, but the weight is (inputs, outputs): a sparse product reads it by rows.
    """

    def __init__(self, inputs: int, outputs: int, dropout: float, relu: bool = False) -> None:
        """With `relu`, dense input passes through a ReLU first."""
        super().__init__()
        self.weight, self.bias = starting_weight(inputs, inputs, outputs), starting_weight(inputs, outputs)
        self.dropout, self.relu = dropout, relu

    def forward(self, x: Features) -> Tensor:
        if isinstance(x, Sparse):
            return affine(drop_features(x, self.dropout, self.training), self.weight, self.bias)
        return affine(dropout(x, self.dropout, self.training, self.relu), self.weight, self.bias)


class MLP(nn.Module):
    """Dropout, linear, ReLU, dropout, linear."""

    def __init__(
        self, inputs: int, hidden: int, outputs: int, dropout: float, input_dropout: float | None = None
    ) -> None:
        super().__init__()
        self.first = Linear(inputs, hidden, dropout if input_dropout is None else input_dropout)
        self.second = Linear(hidden, outputs, dropout, relu=True)

    def forward(self, x: Features) -> Tensor:
        first, second = self.first, self.second
        if not (isinstance(x, Sparse) and kernels.serves(x.values)):
            return second(first(x))
        masks = tuple(Mask.draw(layer.dropout if self.training else 0) for layer in (first, second))
        return _SparseMLP.apply(x, masks, first.weight, first.bias, second.weight, second.bias)


def encoder(inputs: int, hidden: int, outputs: int, dropout: float) -> nn.Module:
    """An `MLP`, or without a hidden layer a `Linear`."""
    return MLP(inputs, hidden, outputs, dropout) if hidden else Linear(inputs, outputs, dropout)


class _SparseMLP(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Sparse, masks: tuple[Mask, Mask], *weights: Tensor) -> Tensor:
        out, dropped, hidden = perceptron.forward(x.parts, weights, masks)
        ctx.x, ctx.scale = x, masks[1].scale
        ctx.save_for_backward(dropped, hidden, weights[2])
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, (dropped, hidden, w2) = ctx.x, ctx.saved_tensors
        parts = (x.indptr, x.indices, dropped)
        return None, None, *perceptron.backward(parts, x.shape[1], hidden, w2, grad, ctx.scale)
