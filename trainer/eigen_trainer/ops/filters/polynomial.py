"""Σ_j γ_j P_j(Ã) Z: a filter on the whole spectrum that needs no eigenvectors, in any basis P."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad
from torch.nn.utils.rnn import pad_sequence

from eigen_trainer.ops import kernels
from eigen_trainer.ops.kernels.series import series
from eigen_trainer.ops.sparse import Sparse


class Recurrence(NamedTuple):
    """The basis P₋₁ = 0, P₀ = 1, P_j(x) = a x P_{j-1}(x) − c P_{j-2}(x)."""

    a: int
    c: int

    def at(self, x: np.ndarray, order: int) -> np.ndarray:
        """(order + 1, len(x))."""
        terms = [np.zeros(len(x)), np.ones(len(x))]
        for _ in range(order):
            terms.append(self.a * x * terms[-1] - self.c * terms[-2])
        return np.stack(terms[1:])


POWERS = Recurrence(1, 0)
CHEBYSHEV = Recurrence(2, 1)
"""Of the second kind."""


@dataclass(frozen=True, eq=False)
class PolynomialTerm:
    signal: Tensor
    """(n, C)."""
    coefficients: Tensor
    """(order + 1,), from j = 0."""
    operator: Sparse
    basis: Recurrence = POWERS


def polynomial(terms: Sequence[PolynomialTerm], learners: int) -> Tensor:
    """(S, n, C), from terms with one operator and basis. Only the first `learners` get gradients."""
    gamma = pad_sequence([term.coefficients for term in terms])  # (order + 1, S)
    plan = (terms[0].operator, terms[0].basis)
    return _Polynomial.apply(plan, learners, gamma, *(term.signal for term in terms))


def bernstein_to_chebyshev(order: int) -> Tensor:
    """Row k is C(K, k) ((1 − x)/2)^k ((1 + x)/2)^(K − k) in `CHEBYSHEV`.

    A Bernstein filter then takes K products, not K²/2. In `POWERS` it would too, but lose K/2 bits.
    """
    x, k = np.polynomial.chebyshev.chebpts1(order + 1), np.arange(order + 1)[:, None]
    ways = np.array([[float(math.comb(order, j))] for j in range(order + 1)])
    bernstein = ways * ((1 - x) / 2) ** k * ((1 + x) / 2) ** (order - k)
    return torch.from_numpy(np.linalg.solve(CHEBYSHEV.at(x, order).T, bernstein.T).T)


def pagerank_weights(alpha: float, order: int) -> Tensor:
    """α(1 − α)^j, and (1 − α)^order for the last, so that they sum to 1."""
    return torch.tensor([alpha * (1.0 - alpha) ** j for j in range(order)] + [(1.0 - alpha) ** order])


def random_weights(*shape: int) -> Tensor:
    """GPR-GNN's random start: uniform, scaled so that each polynomial's absolute weights sum to 1."""
    weights = torch.empty(shape).uniform_(-1, 1)
    return weights / weights.abs().sum(-1, keepdim=True)


class _Polynomial(torch.autograd.Function):
    """Ã is symmetric, so the gradient of Z is the same polynomial applied to the gradient G of the output,
    and that of γ_j is ⟨P_j(Ã) G, Z⟩. No term is kept from the forward pass."""

    @staticmethod
    def forward(
        ctx: Any, plan: tuple[Sparse, Recurrence], learners: int, gamma: Tensor, *signals: Tensor
    ) -> Tensor:
        z = torch.stack(signals)
        ctx.plan = plan
        ctx.save_for_backward(gamma[:, :learners], z[:learners])
        return _series(*plan, gamma, z, None)[0]

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (operator, basis), (gamma, z) = ctx.plan, ctx.saved_tensors
        others = len(grad) - len(z)
        grad_z, grad_gamma = _series(operator, basis, gamma, grad[: len(z)], z)
        return None, None, pad(grad_gamma, (0, others)), *grad_z, *[None] * others


def _series(
    operator: Sparse, basis: Recurrence, gamma: Tensor, z: Tensor, probes: Tensor | None
) -> tuple[Tensor, Tensor]:
    """The sum as (S, n, C), and the inner products of each P_j(Ã) Z with the probes as (order + 1, S)."""
    if kernels.serves(z):
        return series(operator.parts, basis, gamma, z, probes)
    power = z.transpose(0, 1).contiguous()  # (n, S, C)
    total, products = torch.zeros_like(power), torch.zeros_like(gamma)
    earlier = torch.zeros_like(power)
    for j, weight in enumerate(gamma):
        if j:
            product = operator.times(power.flatten(1)).reshape(power.shape)
            power, earlier = product if basis == POWERS else basis.a * product - basis.c * earlier, power
        total.addcmul_(power, weight[:, None])
        if probes is not None:
            torch.sum(power * probes.transpose(0, 1), (0, 2), out=products[j])
    return total.transpose(0, 1), products
