"""The label voter of `ppgnn-plus` by itself, which is how a graph without features trains."""

from typing import Any, ClassVar

from torch import Tensor

from eigen_trainer.config.settings import Count, Epochs, FeaturelessSettings
from eigen_trainer.data.problem import Problem
from eigen_trainer.models.advisers.labels import Labels
from eigen_trainer.models.base import Footprint, Model
from eigen_trainer.ops.layers import Features
from eigen_trainer.ops.optimizers import Group


class LabelSettings(FeaturelessSettings):
    patience: Epochs = 50
    labels: Count = 24


class LabelVoter(Model):
    settings: LabelSettings
    settings_type = LabelSettings
    space: ClassVar[dict[str, Any]] = {
        "dropout": [0.2, 0.5, 0.7],
        "lr": {"low": 0.005, "high": 0.05, "log": True},
        "label_smoothing": [0.0, 0.05, 0.1],
        "k": [64, 1024],
    }
    spectral = stacks = True
    reads_features, rigid = False, ("labels",)

    def __init__(self, problem: Problem, settings: LabelSettings) -> None:
        super().__init__(problem, settings)
        self.voter = Labels(problem, settings.labels, settings.dropout, problem.resolved(settings.k))

    @classmethod
    def footprint(cls, problem: Problem, settings: LabelSettings) -> Footprint:
        return Labels.footprint(problem, settings.labels)

    def forward(self, features: Features) -> Tensor:
        return self.voter(self.voter.states(features))

    def groups(self) -> list[Group]:
        return self.voter.groups(self.settings.lr)
