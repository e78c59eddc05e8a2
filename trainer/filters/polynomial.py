"""Σ_j γ_j Ã^j Z: a filter on the whole spectrum that needs no eigenvectors."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad
from torch.nn.utils.rnn import pad_sequence

from trainer.filters.sparse import Sparse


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
    return torch.tensor([alpha * (1 - alpha) ** j for j in range(order)] + [(1 - alpha) ** order])


def random_weights(*shape: int) -> Tensor:
    """GPR-GNN's random start: uniform, scaled so that each polynomial's absolute weights sum to 1."""
    weights = torch.empty(shape).uniform_(-1, 1)
    return weights / weights.abs().sum(-1, keepdim=True)


class _Polynomial(torch.autograd.Function):
    """Ã is symmetric, so the gradient of Z is the same polynomial applied to the gradient G of the output,
    and that of γ_j is ⟨Ã^j G, Z⟩. No power is kept from the forward pass."""

    @staticmethod
    def forward(ctx: Any, operator: Sparse, learners: int, gamma: Tensor, *signals: Tensor) -> Tensor:
        ctx.operator = operator
        ctx.save_for_backward(gamma[:, :learners], *signals[:learners])
        return _series(operator, gamma, signals, None)[0]

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        gamma, *signals = ctx.saved_tensors
        others = len(grad) - len(signals)
        grad_z, grad_gamma = _series(ctx.operator, gamma, grad[: len(signals)].unbind(), signals)
        return None, None, pad(torch.stack(grad_gamma), (0, others)), *grad_z, *[None] * others


def _series(
    operator: Sparse, gamma: Tensor, signals: Sequence[Tensor], probes: Sequence[Tensor] | None
) -> tuple[Tensor, list[Tensor]]:
    """Σ_j γ_j Ã^j Z as (S, n, C), and for each j the (S,) inner products of Ã^j Z with the probes."""
    shape = (len(signals), signals[0].shape[1])
    used = shape[0] * shape[1]
    power, probe = _panel(signals), _panel(probes) if probes else None
    weights = pad(gamma[:, :, None].expand(-1, *shape).flatten(1), (0, power.shape[1] - used))
    total, scratch, products = power * weights[0], power.new_empty(0), []
    for j, weight in enumerate(weights):
        if j:
            power = operator.times(power)
            total.addcmul_(power, weight)
        if probe is not None:
            products.append(torch.mul(power, probe, out=scratch).sum(0)[:used].view(shape).sum(1))
    return total[:, :used].unflatten(1, shape).transpose(0, 1), products


def _panel(signals: Sequence[Tensor]) -> Tensor:
    """The signals side by side, padded so that each row is whole cache lines."""
    nodes, classes = signals[0].shape
    return torch.cat([*signals, signals[0].new_zeros(nodes, -len(signals) * classes % 16)], dim=1)
