"""GCN (Kipf and Welling, 2017): H ← ReLU(Ã dropout(H) W + b), with no ReLU after the last layer.

With jumping knowledge (Xu et al., 2018), a linear head reads the states of all layers.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import Literal

from torch import Tensor, nn

from eigen_storage.system.libraries import pyg_layers
from eigen_trainer.config.settings import Depth, Settings
from eigen_trainer.data.problem import Problem
from eigen_trainer.models.base import COMMON_SPACE, Footprint, Model
from eigen_trainer.models.baselines.feeding import Operand, fed
from eigen_trainer.ops.layers import Features, Linear, drop_features, dropout


class GCNSettings(Settings):
    layers: Depth = 2


class JumpingSettings(GCNSettings):
    jump: Literal["cat", "max"] = "cat"


class _Convolutions(Model):
    settings: GCNSettings

    def __init__(self, problem: Problem, settings: GCNSettings, outputs: int) -> None:
        super().__init__(problem, settings)
        widths = [problem.x.shape[1], *[settings.hidden] * (settings.layers - 1), outputs]
        self.convs = nn.ModuleList(
            fed(pyg_layers().GCNConv(*pair, normalize=False)) for pair in pairwise(widths)
        )

    @classmethod
    def footprint(cls, problem: Problem, settings: GCNSettings) -> Footprint:
        width = settings.layers * settings.hidden
        return Footprint(width * (settings.hidden + problem.classes), 7 * width * problem.graph.nodes)

    def _states(self, features: Features) -> Iterator[Tensor]:
        """Each layer's output, before its ReLU."""
        rate, operator = self.settings.dropout, self.problem.operator("gcn")
        first, *others = self.convs
        yield (h := first(Operand(drop_features(features, rate, self.training)), operator))
        for conv in others:
            yield (h := conv(dropout(h, rate, self.training, relu=True), operator))


class GCN(_Convolutions):
    settings_type = GCNSettings

    def __init__(self, problem: Problem, settings: GCNSettings) -> None:
        super().__init__(problem, settings, problem.classes)

    def forward(self, features: Features) -> Tensor:
        return list(self._states(features))[-1]


class JumpingGCN(_Convolutions):
    settings_type = JumpingSettings
    space = COMMON_SPACE | {"layers": [2, 3, 4], "jump": ["cat", "max"]}

    def __init__(self, problem: Problem, settings: JumpingSettings) -> None:
        super().__init__(problem, settings, settings.hidden)
        self.jump = pyg_layers().JumpingKnowledge(settings.jump)
        width = settings.hidden * (settings.layers if settings.jump == "cat" else 1)
        self.head = Linear(width, problem.classes, settings.dropout, relu=True)

    def forward(self, features: Features) -> Tensor:
        return self.head(self.jump(list(self._states(features))))  # the head's ReLU commutes with the jump
