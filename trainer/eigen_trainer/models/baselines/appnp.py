"""APPNP (Gasteiger et al., 2019): GPR-GNN with its coefficients fixed at the PageRank weights."""

from eigen_trainer.config.settings import Fraction
from eigen_trainer.data.problem import Problem
from eigen_trainer.models.base import COMMON_SPACE
from eigen_trainer.models.polynomial import TELEPORT_SPACE, PolynomialModel, PolynomialSettings
from eigen_trainer.ops.filters.polynomial import pagerank_weights


class APPNPSettings(PolynomialSettings):
    alpha: Fraction = 0.1


class APPNP(PolynomialModel):
    settings_type = APPNPSettings
    space = COMMON_SPACE | TELEPORT_SPACE

    def __init__(self, problem: Problem, settings: APPNPSettings) -> None:
        super().__init__(problem, settings)
        self.constant("gamma", pagerank_weights(settings.alpha, settings.order))
