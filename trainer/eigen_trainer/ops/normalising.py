"""Batch normalisation over a whole graph."""

import torch
from torch import Tensor, nn

from eigen_trainer.ops import kernels

EPSILON = 1e-5


class Norm(nn.Module):
    """Gives each channel a learned mean and deviation over the nodes.

    Every pass sees all the nodes, so evaluation takes their statistics too, and no running means are kept.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight, self.bias = nn.Parameter(torch.ones(width)), nn.Parameter(torch.zeros(width))

    def forward(self, x: Tensor) -> Tensor:
        """(..., n, width)."""
        if x.dim() == 2:
            return _normalised(x, self.weight, self.bias)
        if kernels.serves(x):
            return torch.stack(list(map(_normalised, x, self.weight, self.bias, strict=True)))
        centred = x - x.mean(1, keepdim=True)
        scale = (centred.square().mean(1) + EPSILON).rsqrt() * self.weight
        return torch.addcmul(self.bias[:, None], centred, scale[:, None])


def _normalised(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return torch.native_batch_norm(x, weight, bias, None, None, True, 0.0, EPSILON)[0]
