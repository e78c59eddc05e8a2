"""Label propagation (Zhou et al., 2004): F ← α A F + (1 − α) Y, where A is the operator `sym`.

Z is the logarithm of each node's shares of F. Its one weight, a temperature, changes no class.
"""

from functools import cached_property
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from eigen_trainer.config.settings import Depth, Epochs, FeaturelessSettings, Rate
from eigen_trainer.data.problem import Problem
from eigen_trainer.models.base import Informed, Model
from eigen_trainer.ops.layers import Features

FLOOR = 0.01
"""Keeps a class that never arrives from a logarithm of 0."""


class PropagationSettings(FeaturelessSettings):
    dropout: ClassVar[float] = 0.0  # type: ignore[misc]
    patience: Epochs = 10
    order: Depth = 50
    alpha: Rate = 0.9


class LabelPropagation(Model):
    settings: PropagationSettings
    settings_type = PropagationSettings
    space: ClassVar[dict[str, Any]] = {"alpha": [0.1, 0.5, 0.7, 0.9, 0.99], "order": [1, 2, 5, 10, 50]}
    reads_features = False

    def __init__(self, problem: Problem, settings: PropagationSettings) -> None:
        super().__init__(problem, settings)
        self.labels, self.sharpness = Informed(problem), nn.Parameter(torch.zeros(()))

    @cached_property
    def _logs(self) -> Tensor:
        s, operator = self.settings, self.problem.operator("sym")
        f = y = self.labels.one_hot()
        for _ in range(s.order):
            f = y.lerp(operator.times(f), s.alpha)
        return (f / f.sum(1, keepdim=True).clamp(min=1e-30) + FLOOR).log()

    def forward(self, features: Features) -> Tensor:
        return self.sharpness.exp() * self._logs
