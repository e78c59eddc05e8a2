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

    columns: Tensor
    powers: Tensor

    def __init__(self, layout: Layout, bands: Sequence[Band], etas: Sequence[float], gamma: Tensor) -> None:
        """`gamma` is the starting point, (bands, bins, degree + 1)."""
        super().__init__()
        self.gamma = nn.Parameter(gamma)
        _, bins, terms = gamma.shape
        # h is linear in γ, so all bins are one product with a matrix that holds η λ^j in the bin's rows.
        blocks = []
        for band, eta in zip(bands, etas, strict=True):
            in_bin = band.bins(bins) == np.arange(bins)[:, None]
            powers = eta * band.values ** np.arange(terms)[:, None]
            blocks.append(torch.from_numpy(in_bin[:, None] * powers).flatten(0, 1))
        columns = np.concatenate([band.columns for band in bands])
        # Both come from the store, and so are no part of a checkpoint.
        self.register_buffer("columns", torch.from_numpy(columns), persistent=False)
        self.register_buffer("powers", torch.block_diag(*blocks), persistent=False)
        self._width = layout.columns
        self._reach = layout.reach(columns[self.powers.any(0).numpy()])

    def forward(self, signal: Tensor) -> SpectralTerm:
        h = self.gamma.view(-1) @ self.powers
        return SpectralTerm(signal, h.new_zeros(self._width).scatter_(0, self.columns, h), self._reach)
