"""U diag(h) UᵀZ: a filter given by its response at each stored eigenvalue."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from eigen_trainer.ops.filters.basis import Basis, Reach, WantedRows


@dataclass(frozen=True, eq=False)
class SpectralTerm:
    signal: Tensor
    """(n, C)."""
    response: Tensor
    """(K,), and 0 beyond `reach`."""
    reach: Reach


def spectral(basis: Basis, terms: Sequence[SpectralTerm], learners: int, rows: WantedRows | None) -> Tensor:
    """(S, n, C), right at least on `rows`. Only the first `learners` terms get gradients."""
    responses = torch.stack([term.response for term in terms])
    reach = [term.reach for term in terms]
    return _Spectral.apply(basis, learners, rows, reach, responses, *(term.signal for term in terms))


class _Spectral(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        basis: Basis,
        learners: int,
        rows: WantedRows | None,
        reach: list[Reach],
        h: Tensor,
        *z: Tensor,
    ) -> Tensor:
        spectra = basis.project(torch.stack(z), None, reach)  # (S, C, K)
        ctx.plan = (basis, rows, reach[:learners])
        ctx.save_for_backward(h[:learners], spectra[:learners])
        return basis.expand(spectra * h[:, None], rows, reach)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (basis, rows, reach), (h, spectra) = ctx.plan, ctx.saved_tensors
        others = len(grad) - len(h)
        back = basis.project(grad[: len(h)], rows, reach)
        grad_h = pad((back * spectra).sum(1), (0, 0, 0, others))
        grad_z = basis.expand(back * h[:, None], None, reach)
        return None, None, None, None, grad_h, *grad_z, *[None] * others
