"""U diag(h) UᵀZ: a filter given by its response at each stored eigenvalue."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from eigen_trainer.ops.filters.basis import Basis, Reach, WantedRows
from eigen_trainer.ops.filters.signals import gathered


@dataclass(frozen=True, eq=False)
class SpectralTerm:
    signal: Tensor
    """(..., n, C)."""
    response: Tensor
    """(..., K), and 0 beyond each fit's `reach`."""
    reach: Sequence[Reach]


def spectral(basis: Basis, terms: Sequence[SpectralTerm], rows: WantedRows | None) -> Tensor:
    """(S, n, C), the fits of all terms, right at least on `rows`. Only the first term gets gradients."""
    responses = torch.cat([torch.atleast_2d(term.response) for term in terms])
    reach = [each for term in terms for each in term.reach]
    return _Spectral.apply(basis, rows, reach, responses, *(term.signal for term in terms))


class _Spectral(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, basis: Basis, rows: WantedRows | None, reach: list[Reach], h: Tensor, *signals: Tensor
    ) -> Tensor:
        z, learners = gathered(signals)
        spectra = basis.project(z, None, reach)  # (S, C, K)
        ctx.plan = (basis, rows, reach[:learners])
        ctx.save_for_backward(h[:learners], spectra[:learners])
        return basis.expand(spectra * h[:, None], rows, reach)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (basis, rows, reach), (h, spectra) = ctx.plan, ctx.saved_tensors
        back = basis.project(grad[: len(h)], rows, reach)
        grad_h = pad((back * spectra).sum(1), (0, 0, 0, len(grad) - len(h)))
        grad_z = basis.expand(back * h[:, None], None, reach)
        return None, None, None, grad_h, grad_z, *[None] * (len(ctx.needs_input_grad) - 5)
