"""The baselines that ignore the graph: a perceptron with one hidden layer, and logistic regression."""

from torch import Tensor

from eigen_trainer.config.settings import BaselineSettings, LinearSettings, Rate
from eigen_trainer.data.problem import Problem
from eigen_trainer.models.base import LINEAR_SPACE, Model
from eigen_trainer.ops.layers import Features, encoder


class Perceptron(Model):
    settings_type = BaselineSettings
    stacks = True

    def __init__(self, problem: Problem, settings: BaselineSettings) -> None:
        super().__init__(problem, settings)
        self.mlp = encoder(problem.x.shape[1], settings.hidden, problem.classes, settings.dropout)

    def forward(self, features: Features) -> Tensor:
        return self.mlp(features)


class RegressionSettings(BaselineSettings, LinearSettings):
    dropout: Rate = 0.0


class LogisticRegression(Perceptron):
    settings_type = RegressionSettings
    space = LINEAR_SPACE | {"dropout": [0.0, *LINEAR_SPACE["dropout"]]}
