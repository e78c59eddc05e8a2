"""PP-GNN's response: a low-degree polynomial in each bin of eigenvalues."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from eigen_trainer.data.bands import Band
from eigen_trainer.ops.filters.polynomial import POWERS
from eigen_trainer.ops.stacking import Stackable


class Pieces(Stackable):
    """h(λ) = η Σ_j γ_ij λ^j for λ in bin i, with one η and one set of bins for each band."""

    powers: Tensor
    jumps: Tensor

    def __init__(self, bands: Sequence[Band], etas: Sequence[float], gamma: Tensor, columns: int) -> None:
        """`gamma` is the starting point, (bands, bins, degree + 1). U has so many `columns`."""
        super().__init__()
        self.bands, self.etas, self.gamma = bands, etas, nn.Parameter(gamma)
        _, bins, terms = gamma.shape
        # h is linear in γ, so all bins are one product with a matrix that holds η λ^j in the bin's rows.
        powers, jumps = np.zeros((*gamma.shape, columns)), np.zeros((*gamma.shape, bins - 1, len(bands)))
        for number, (band, eta) in enumerate(zip(bands, etas, strict=True)):
            in_bin = band.bins(bins) == np.arange(bins)[:, None]
            block = in_bin[:, None] * band.values ** np.arange(terms)[:, None]
            knots = np.flatnonzero(np.diff(band.bins(bins)))
            nearness = np.exp(-(np.diff(band.values)[knots] ** 2) / 2)
            powers[number][..., band.columns] = eta * block
            jumps[number, ..., : len(knots), number] = nearness * (block[..., knots + 1] - block[..., knots])
        self.constant("powers", torch.from_numpy(powers))
        self.constant("jumps", torch.from_numpy(jumps).flatten(-2))

    def forward(self) -> Tensor:
        """(..., columns): h at each eigenvalue of U, and 0 outside the bands."""
        return self._times(self.powers)

    def roughness(self) -> Tensor:
        """Equation 7: Σ exp(−(λ − μ)²) (h_i(λ) − h_{i+1}(μ))², where bin i ends at λ and the next one of its
        band starts at μ. The polynomials are taken without η."""
        return self._times(self.jumps).square().sum(-1)

    def _times(self, matrix: Tensor) -> Tensor:
        return (self.gamma.flatten(-3)[..., None, :] @ matrix.flatten(-4, -2)).squeeze(-2)

    def at(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """h at any values, which is 0 outside the bands, and the edges of the bins."""
        gammas, edges = self.gamma.numpy(force=True), set()
        h, powers = np.zeros((*gammas.shape[:-3], len(values))), POWERS.at(values, gammas.shape[-1] - 1)
        for side, (band, eta) in enumerate(zip(self.bands, self.etas, strict=True)):
            for number, low, high in band.intervals(gammas.shape[-2]):
                inside = (low <= values) & (values <= high)
                h[..., inside] = eta * gammas[..., side, number, :] @ powers[:, inside]
                edges |= {low, high}
        return h, np.array(sorted(edges))
