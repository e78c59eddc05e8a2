"""Layers that are fast on sparse features. Each serves one fit or a stack, so signals are (..., n, w)."""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from eigen_trainer.ops import kernels
from eigen_trainer.ops.dropout import Dropout
from eigen_trainer.ops.kernels import perceptron
from eigen_trainer.ops.kernels.blocks import Recycler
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
        if _compiled(x, self):
            return _fused(x, [self])
        return affine(dropped(x, self.dropout, self.relu), self.weight, self.bias)

    def activated(self, x: Features, dropout: Dropout) -> Tensor:
        """Followed by a ReLU and `dropout`."""
        return _fused(x, [self], dropout) if _compiled(x, self) else dropout(self(x), relu=True)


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
        if _compiled(x, self.first):
            return _fused(
                x, [self.first, self.second], self.second.dropout, [each.hidden for each in self.members]
            )
        return self.second(self.first(x))


def encoder(inputs: int, hidden: int, outputs: int, dropout: float) -> nn.Module:
    """An `MLP`, or without a hidden layer a `Linear`."""
    return MLP(inputs, hidden, outputs, dropout) if hidden else Linear(inputs, outputs, dropout)


def _compiled(x: Features, layer: Linear) -> bool:
    """The kernel takes features that all the fits share, or dense ones for each, which alone may learn."""
    if isinstance(x, Sparse):
        return x.values.dim() == 1 and kernels.serves(x.values)
    return (x.dim() == layer.weight.dim() or (x.dim() == 2 and not x.requires_grad)) and kernels.serves(x)


def _fused(
    x: Features, layers: list[Linear], after: Dropout | None = None, sizes: list[int] | None = None
) -> Tensor:
    """With `after`, a ReLU and that dropout follow the first layer."""
    first = layers[0]
    masks = [first.dropout.compiled(*((1, len(x.values)) if isinstance(x, Sparse) else x.shape[-2:]))]
    masks += [after.compiled(x.shape[-2], first.weight.shape[-1])] if after else []
    weights = [each for layer in layers for each in (layer.weight, layer.bias)]
    own, memory = (x.arrays, x.memory) if isinstance(x, Sparse) else (x, Recycler())
    network = perceptron.Network(masks, first.relu, sizes, torch.is_grad_enabled(), memory)
    if not network.learning:
        return perceptron.forward(network, own, weights)[0]
    return _Perceptron.apply(network, own, *weights)


class _Perceptron(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, network: perceptron.Network, x: perceptron.Input, *weights: Tensor) -> Tensor:
        out, hidden = perceptron.forward(network, x, weights)
        dense = isinstance(x, Tensor)
        ctx.network, ctx.sparse = network, None if dense else x
        ctx.save_for_backward(x if dense else None, hidden, *weights)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, hidden, *weights = ctx.saved_tensors
        return None, *perceptron.backward(ctx.network, ctx.sparse or x, weights, hidden, grad)
