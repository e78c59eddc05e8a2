"""PP-GNN (Lingam et al., "A Piece-wise Polynomial Filtering Approach for Graph Neural Networks").

Equation 9, with powers from j = 0 and Z₀ = MLP(X):

    Z = η_l Σ_top bins U h(Λ) UᵀZ₀ + η_h Σ_bottom bins U h(Λ) UᵀZ₀ + η_gpr Σ_j γ_j Ã^j Z₀
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from trainer.filters.piecewise import PiecewiseFilter
from trainer.filters.polynomial import PolynomialTerm, pagerank_weights, random_weights
from trainer.layers import MLP, Features, dropout
from trainer.models.base import COMMON_SPACE, Filtered, Model, adam
from trainer.problem import Problem
from trainer.settings import FRACTION, POSITIVE, RATE, Settings, one_of, setting, whole


@dataclass(frozen=True)
class PPGNNSettings(Settings):
    bins: int = setting(4, whole(1, 256))
    degree: int = setting(4, whole(0, 32))
    order: int = setting(10, whole(0, 256))
    eta_gpr: float = setting(0.5, FRACTION)
    eta_low: float | None = setting(None, FRACTION)
    eta_high: float | None = setting(None, FRACTION)
    init: str = setting("pagerank", one_of("pagerank", "random"))
    alpha: float = setting(0.5, FRACTION)
    gpr_dropout: float = setting(0.0, RATE)
    filter_lr: float | None = setting(None, POSITIVE)


class PPGNN(Model):
    settings: PPGNNSettings
    settings_type = PPGNNSettings
    space = COMMON_SPACE | {
        "k": [256, 1024],
        "bins": [2, 4, 5],
        "degree": [2, 4, 6],
        "eta_gpr": {"low": 0.0, "high": 1.0},
    }

    def __init__(self, problem: Problem, settings: PPGNNSettings) -> None:
        super().__init__(problem, settings)
        s = settings
        etas = [1 - s.eta_gpr if eta is None else eta for eta in (s.eta_low, s.eta_high)]
        self.mlp = MLP(problem.features.shape[1], s.hidden, problem.classes, s.dropout)
        self.pieces = PiecewiseFilter(
            problem.layout, problem.bands(s.k), etas, self._start(s.degree, 2, s.bins)
        )
        self.gamma = nn.Parameter(self._start(s.order))

    def forward(self, features: Features) -> Filtered:
        z0, s = self.mlp(features), self.settings
        gpr = PolynomialTerm(dropout(z0, s.gpr_dropout, self.training), s.eta_gpr * self.gamma)
        return Filtered(self.pieces(z0), gpr)

    def optimizers(self) -> list[torch.optim.Optimizer]:
        s = self.settings
        filters = ([self.pieces.gamma, self.gamma], s.filter_lr or s.lr, 0.0)
        return [adam([(self.mlp.parameters(), s.lr, s.weight_decay), filters])]

    def _start(self, degree: int, *copies: int) -> Tensor:
        if self.settings.init == "random":
            return random_weights(*copies, degree + 1)
        return pagerank_weights(self.settings.alpha, degree).repeat(*copies, 1)
