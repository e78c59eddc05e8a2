"""GPR-GNN (Chien et al., 2021): Z = Σ_j γ_j Ã^j MLP(X) with γ learned. LGC is its linear form."""

from typing import ClassVar

import torch
from torch import Tensor, nn

from eigen_trainer.config.settings import Fraction, LinearSettings
from eigen_trainer.data.problem import Problem
from eigen_trainer.models.base import COMMON_SPACE, LINEAR_SPACE
from eigen_trainer.models.polynomial import (
    TELEPORT_SPACE,
    LearnedSettings,
    PolynomialModel,
    PolynomialSettings,
)
from eigen_trainer.ops.optimizers import Group

FILTER_SPACE = TELEPORT_SPACE | {"filter_dropout": [0.0, 0.5, 0.7]}


class GPRGNNSettings(PolynomialSettings, LearnedSettings):
    alpha: Fraction = 0.1


class LGCSettings(GPRGNNSettings, LinearSettings):
    pass


class GPRGNN(PolynomialModel):
    settings: GPRGNNSettings
    settings_type: ClassVar[type[GPRGNNSettings]] = GPRGNNSettings
    space = COMMON_SPACE | FILTER_SPACE
    used: Tensor

    def __init__(self, problem: Problem, settings: GPRGNNSettings) -> None:
        super().__init__(problem, settings)
        self.gamma = nn.Parameter(settings.start(settings.order))
        self.constant("used", torch.ones(settings.order + 1))

    def coefficients(self) -> Tensor:
        return self.used * self.gamma  # in a stack, those past a fit's order must stay 0

    def groups(self) -> list[Group]:
        return self._with_filter_rate(self.settings.filter_lr)


class LGC(GPRGNN):
    settings_type, space = LGCSettings, LINEAR_SPACE | FILTER_SPACE
