"""PP-GNN's response: a low-degree polynomial in each bin of eigenvalues."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from trainer.bands import Band
from trainer.filters.basis import Layout
from trainer.filters.spectral import SpectralTerm


class PiecewiseFilter(nn.Module):
    """h(λ) = η Σ_j γ_ij λ^j for λ in bin i, with one η and one set of bins for each band."""

    powers: Tensor

    def __init__(self, layout: Layout, bands: Sequence[Band], etas: Sequence[float], gamma: Tensor) -> None:
        """`gamma` is the starting point, (bands, bins, degree + 1)."""
        super().__init__()
        self.gamma = nn.Parameter(gamma)
        _, bins, terms = gamma.shape
        powers = np.zeros((*gamma.shape, layout.columns))
        for own, band, eta in zip(powers, bands, etas, strict=True):
            own[band.bins(bins), :, band.columns] = eta * np.vander(band.values, terms, increasing=True)
        # h is linear in γ, so all bins are one product. The matrix comes from the store, not a checkpoint.
        self.register_buffer("powers", torch.from_numpy(powers).flatten(0, 2), persistent=False)
        used = powers.any(axis=(0, 1, 2))
        top, bottom = (len(np.trim_zeros(part, "b")) for part in np.split(used, [layout.top]))
        self.reach = (top, bottom)

    def forward(self, signal: Tensor) -> SpectralTerm:
        return SpectralTerm(signal, self.gamma.view(-1) @ self.powers, self.reach)
