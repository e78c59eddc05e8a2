"""Σ_j γ_j P_j(Ã) Z: a filter on the whole spectrum that needs no eigenvectors, in any basis P."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from eigen_trainer.ops import kernels
from eigen_trainer.ops.filters.signals import gathered
from eigen_trainer.ops.kernels.series import series
from eigen_trainer.ops.sparse import Sparse, apart

RUN = 12
"""On a card so many terms are kept, and then summed at once."""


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
    """(..., n, C)."""
    coefficients: Tensor
    """(..., order + 1), from j = 0."""
    operator: Sparse
    basis: Recurrence = POWERS


def polynomial(terms: Sequence[PolynomialTerm]) -> Tensor:
    """(S, n, C), the fits of all terms, which have one operator and basis. Only the first gets gradients."""
    gamma = torch.cat([torch.atleast_2d(term.coefficients) for term in terms])
    return _Polynomial.apply(terms[0].operator, terms[0].basis, gamma.T, *(term.signal for term in terms))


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
    def forward(ctx: Any, operator: Sparse, basis: Recurrence, gamma: Tensor, *signals: Tensor) -> Tensor:
        z, learners = gathered(signals)
        ctx.plan = operator, basis
        ctx.save_for_backward(gamma[:, :learners], z[:learners])
        return _series(operator, basis, gamma, z, None)[0]

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (operator, basis), (gamma, z) = ctx.plan, ctx.saved_tensors
        grad_z, grad_gamma = _series(operator, basis, gamma, grad[: len(z)], z)
        others = [None] * (len(ctx.needs_input_grad) - 4)
        return None, None, pad(grad_gamma, (0, len(grad) - len(z))), grad_z, *others


def _series(
    operator: Sparse, basis: Recurrence, gamma: Tensor, z: Tensor, probes: Tensor | None
) -> tuple[Tensor, Tensor]:
    """The sum as (S, n, C), and the inner products of each P_j(Ã) Z with the probes as (order + 1, S)."""
    if kernels.serves(z):
        return series(operator.parts, basis, gamma, z, probes)
    (count, nodes, classes), sums, products = z.shape, list[Tensor](), []
    ring = z.new_empty(min(RUN, len(gamma)), nodes, count * classes)
    apart(ring[0], count).copy_(z)
    for first in range(0, len(gamma), RUN):
        weights = gamma[first : first + RUN]
        for j in range(first == 0, len(weights)):
            c = basis.c * (first + j > 1)
            torch.addmm(
                ring[j - 2 * bool(c)], operator.tensor, ring[j - 1], beta=-c, alpha=basis.a, out=ring[j]
            )
        terms = ring[: len(weights)].unflatten(2, (count, classes))
        sums.append((terms * weights[:, None, :, None]).sum(0))
        if probes is not None:
            products.append((terms * probes.transpose(0, 1)).sum(1).sum(2))
    return sum(sums[1:], sums[0]).transpose(0, 1), torch.cat(products) if products else gamma
