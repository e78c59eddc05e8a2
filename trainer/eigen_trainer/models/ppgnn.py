"""PP-GNN (Lingam et al., "A Piece-wise Polynomial Filtering Approach for Graph Neural Networks").

Equation 9, with powers from j = 0 and Z₀ = MLP(X):

    Z = η_l Σ_top bins U h(Λ) UᵀZ₀ + η_h Σ_bottom bins U h(Λ) UᵀZ₀ + η_gpr Σ_j γ_j Ã^j Z₀

The variants of Table 4 leave terms out, and that of Table 8 has one linear layer for the MLP.
"""

from typing import ClassVar

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from eigen_storage.records.spectrum import SIDES, Side
from eigen_storage.store import Store
from eigen_trainer.config.settings import Depth, Fraction, LinearSettings, NonNegative, Order, Rate
from eigen_trainer.data.features import has_features
from eigen_trainer.data.problem import Problem
from eigen_trainer.models.base import COMMON_SPACE, LINEAR_SPACE, Filtered, Model, Response
from eigen_trainer.models.piecewise import Pieces
from eigen_trainer.models.polynomial import LearnedSettings
from eigen_trainer.ops.dropout import Dropout
from eigen_trainer.ops.filters.polynomial import POWERS, PolynomialTerm
from eigen_trainer.ops.filters.spectral import SpectralTerm
from eigen_trainer.ops.layers import Features, encoder
from eigen_trainer.ops.optimizers import Group

BINS_SPACE = {"k": [256, 1024], "bins": [2, 4, 5], "degree": [2, 4, 6]}
FILTER_SPACE = BINS_SPACE | {"eta_gpr": {"low": 0.0, "high": 1.0}}


class BinSettings(LearnedSettings):
    bins: Depth = 4
    degree: int = Field(default=4, ge=0, le=32)
    knot_penalty: NonNegative = 0.0

    def eta(self, side: Side) -> float:
        return 1.0


class GPRBinSettings(BinSettings):
    order: Order = 10
    eta_gpr: Fraction = 0.5
    gpr_dropout: Rate = 0.0

    def eta(self, side: Side) -> float:
        return 1 - self.eta_gpr


class PPGNNSettings(GPRBinSettings):
    eta_low: Fraction | None = None
    eta_high: Fraction | None = None

    def eta(self, side: Side) -> float:
        own = self.eta_low if side == "top" else self.eta_high
        return super().eta(side) if own is None else own


class LinearPPGNNSettings(LinearSettings, PPGNNSettings):
    pass


class PPGNN(Model):
    """The GPR term is there if the settings are."""

    settings: BinSettings
    settings_type: ClassVar[type[BinSettings]] = PPGNNSettings
    space = COMMON_SPACE | FILTER_SPACE
    spectral = ends_in_filter = stacks = True
    sides: ClassVar[tuple[Side, ...]] = SIDES
    eta_gpr: Tensor
    knot_penalty: Tensor

    def __init__(self, problem: Problem, settings: BinSettings) -> None:
        super().__init__(problem, settings)
        s, bands = settings, dict(zip(SIDES, problem.filter_bands(settings.k), strict=True))
        self.mlp = self._layers()
        start = s.start(s.degree, len(self.sides), s.bins)
        own, layout = [bands[side] for side in self.sides], problem.layout
        self.pieces = Pieces(own, list(map(s.eta, self.sides)), start, layout.columns)
        self.reach = layout.reach(np.flatnonzero(self.pieces.powers.flatten(0, 2).any(0)))
        self.constant("knot_penalty", torch.tensor(s.knot_penalty, dtype=torch.float64))
        if isinstance(s, GPRBinSettings):
            self.gamma, self.gpr_dropout = nn.Parameter(s.start(s.order)), Dropout(s.gpr_dropout)
            # One for each power, since in a stack those past a fit's order must stay 0.
            self.constant("eta_gpr", torch.full([s.order + 1], s.eta_gpr, dtype=torch.float64))

    @classmethod
    def need_of_pairs(cls, store: Store) -> str | None:
        if not issubclass(cls.settings_type, GPRBinSettings):
            return "is nothing but its bins"
        return None if has_features(store) else "takes eigenvectors in place of the store's missing features"

    def _layers(self) -> nn.Module:
        s = self.settings
        return encoder(self.problem.x.shape[1], s.hidden, self.problem.classes, s.dropout)

    def forward(self, features: Features) -> Tensor | Filtered:
        return self._filtered(self.mlp(features))

    def _filtered(self, z0: Tensor) -> Filtered:
        bins: SpectralTerm | None = SpectralTerm(z0, self.pieces(), [each.reach for each in self.members])
        if not isinstance(self.settings, GPRBinSettings):
            return Filtered(bins)
        bins = bins if self.problem.k else None
        operator = self.problem.operator(self.problem.store.spectrum.operator)
        return Filtered(bins, PolynomialTerm(self.gpr_dropout(z0), self.eta_gpr * self.gamma, operator))

    def penalty(self) -> Tensor | None:
        wanted = any(each.settings.knot_penalty for each in self.members)
        return self.knot_penalty * self.pieces.roughness() if wanted else None

    def response(self, values: np.ndarray) -> Response:
        s, (bins, edges) = self.settings, self.pieces.at(values)
        parts = {"bins": bins}
        if isinstance(s, GPRBinSettings):
            parts["GPR"] = s.eta_gpr * self.gamma.numpy(force=True) @ POWERS.at(values, s.order)
        return Response(self.problem.store.spectrum.operator, parts, edges)

    def groups(self) -> list[Group]:
        s, filters = self.settings, [self.pieces.gamma, *self.parameters(recurse=False)]
        return [Group(self.mlp.parameters(), s.lr, s.weight_decay), Group(filters, s.filter_lr or s.lr, 0.0)]


class Low(PPGNN):
    settings_type, space, sides = BinSettings, COMMON_SPACE | BINS_SPACE, ("top",)


class High(PPGNN):
    settings_type, space, sides = BinSettings, COMMON_SPACE | BINS_SPACE, ("bottom",)


class GPRLow(PPGNN):
    settings_type, sides = GPRBinSettings, ("top",)


class GPRHigh(PPGNN):
    settings_type, sides = GPRBinSettings, ("bottom",)


class LinearPPGNN(PPGNN):
    settings_type, space = LinearPPGNNSettings, LINEAR_SPACE | FILTER_SPACE
