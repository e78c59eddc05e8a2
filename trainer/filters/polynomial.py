"""Σ_j γ_j Ã^j Z: a filter on the whole spectrum that needs no eigenvectors."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad
from torch.nn.utils.rnn import pad_sequence

from trainer import kernels
from trainer.filters.sparse import Sparse
from trainer.kernels.series import series


@dataclass(frozen=True, eq=False)
class PolynomialTerm:
    signal: Tensor
    """(n, C)."""
    coefficients: Tensor
    """(order + 1,), from j = 0."""


def polynomial(operator: Sparse, terms: Sequence[PolynomialTerm], learners: int) -> Tensor:
    """(S, n, C). Only the first `learners` terms get gradients."""
    gamma = pad_sequence([term.coefficients for term in terms])  # (order + 1, S)
    return _Polynomial.apply(operator, learners, gamma, *(term.signal for term in terms))


def pagerank_weights(alpha: float, order: int) -> Tensor:
    """α(1 − α)^j, and (1 − α)^order for the last, so that they sum to 1."""
    return torch.tensor([alpha * (1.0 - alpha) ** j for j in range(order)] + [(1.0 - alpha) ** order])


def random_weights(*shape: int) -> Tensor:
    """GPR-GNN's random start: uniform, scaled so that each polynomial's absolute weights sum to 1."""
    weights = torch.empty(shape).uniform_(-1, 1)
    return weights / weights.abs().sum(-1, keepdim=True)


class _Polynomial(torch.autograd.Function):
    """Ã is symmetric, so the gradient of Z is the same polynomial applied to the gradient G of the output,
    and that of γ_j is ⟨Ã^j G, Z⟩. No power is kept from the forward pass."""

    @staticmethod
    def forward(ctx: Any, operator: Sparse, learners: int, gamma: Tensor, *signals: Tensor) -> Tensor:
        z = torch.stack(signals)
        ctx.operator = operator
        ctx.save_for_backward(gamma[:, :learners], z[:learners])
        return _series(operator, gamma, z, None)[0]

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        gamma, z = ctx.saved_tensors
        others = len(grad) - len(z)
        grad_z, grad_gamma = _series(ctx.operator, gamma, grad[: len(z)], z)
        return None, None, pad(grad_gamma, (0, others)), *grad_z, *[None] * others


def _series(operator: Sparse, gamma: Tensor, z: Tensor, probes: Tensor | None) -> tuple[Tensor, Tensor]:
    """Σ_j γ_j Ã^j Z as (S, n, C), and the inner products of each Ã^j Z with the probes as (order + 1, S)."""
    if kernels.serves(z):
        return series(operator.parts, gamma, z, probes)
    power = z.transpose(0, 1).contiguous()  # (n, S, C)
    total, products = torch.zeros_like(power), torch.zeros_like(gamma)
    for j, weight in enumerate(gamma):
        if j:
            power = operator.times(power.flatten(1)).reshape(power.shape)
        total.addcmul_(power, weight[:, None])
        if probes is not None:
            torch.sum(power * probes.transpose(0, 1), (0, 2), out=products[j])
    return total.transpose(0, 1), products
