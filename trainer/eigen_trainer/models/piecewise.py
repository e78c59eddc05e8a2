"""PP-GNN's response: a low-degree polynomial in each bin of eigenvalues."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from eigen_trainer.data.bands import Band
from eigen_trainer.ops.filters.polynomial import POWERS


class Pieces(nn.Module):
    """h(λ) = η Σ_j γ_ij λ^j for λ in bin i, with one η and one set of bins for each band."""

    powers: Tensor
    jumps: Tensor

    def __init__(self, bands: Sequence[Band], etas: Sequence[float], gamma: Tensor) -> None:
        """`gamma` is the starting point, (bands, bins, degree + 1)."""
        super().__init__()
        self.bands, self.etas, self.gamma = bands, etas, nn.Parameter(gamma)
        _, bins, terms = gamma.shape
        # h is linear in γ, so all bins are one product with a matrix that holds η λ^j in the bin's rows.
        powers, jumps = [], []
        for band, eta in zip(bands, etas, strict=True):
            in_bin = band.bins(bins) == np.arange(bins)[:, None]
            block = torch.from_numpy(in_bin[:, None] * band.values ** np.arange(terms)[:, None]).flatten(0, 1)
            knots = np.flatnonzero(np.diff(band.bins(bins)))
            nearness = torch.from_numpy(np.exp(-(np.diff(band.values)[knots] ** 2) / 2))
            powers.append(eta * block)
            jumps.append(nearness * (block[:, knots + 1] - block[:, knots]))
        # Both come from the spectrum, and so are no part of a checkpoint.
        self.register_buffer("powers", torch.block_diag(*powers), persistent=False)
        self.register_buffer("jumps", torch.block_diag(*jumps), persistent=False)

    @property
    def columns(self) -> np.ndarray:
        """Where in U the eigenvectors lie that `forward` answers for."""
        return np.concatenate([band.columns for band in self.bands])

    def forward(self) -> Tensor:
        """h at each eigenvalue of each band."""
        return self.gamma.view(-1) @ self.powers

    def roughness(self) -> Tensor:
        """Equation 7: Σ exp(−(λ − μ)²) (h_i(λ) − h_{i+1}(μ))², where bin i ends at λ and the next one of its
        band starts at μ. The polynomials are taken without η."""
        return (self.gamma.view(-1) @ self.jumps).square().sum()

    def at(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """h at any values, which is 0 outside the bands, and the edges of the bins."""
        h, edges = np.zeros(len(values)), set()
        powers = POWERS.at(values, self.gamma.shape[2] - 1)
        for band, eta, gamma in zip(self.bands, self.etas, self.gamma.numpy(force=True), strict=True):
            for number, low, high in band.intervals(len(gamma)):
                inside = (low <= values) & (values <= high)
                h[inside] = eta * gamma[number] @ powers[:, inside]
                edges |= {low, high}
        return h, np.array(sorted(edges))
