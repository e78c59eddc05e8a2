"""MixHop (Abu-El-Haija et al., 2019): H ← ReLU([H W₀ ‖ Ã H W₁ ‖ … ‖ Ã^K H W_K] + b), then a linear head."""

from pydantic import Field
from torch import Tensor, nn

from eigen_storage.system.libraries import pyg_layers
from eigen_trainer.config.settings import BaselineSettings, Depth
from eigen_trainer.data.problem import Problem
from eigen_trainer.models.base import COMMON_SPACE, Footprint, Model
from eigen_trainer.models.baselines.feeding import Operand, fed
from eigen_trainer.ops.dropout import Dropout
from eigen_trainer.ops.layers import Features, Linear, dropped


class MixHopSettings(BaselineSettings):
    layers: Depth = 2
    order: int = Field(default=2, ge=1, le=16)

    @property
    def width(self) -> int:
        """Each power has `hidden` channels."""
        return (self.order + 1) * self.hidden


class MixHop(Model):
    settings_type = MixHopSettings
    space = COMMON_SPACE | {"layers": [1, 2, 3]}

    def __init__(self, problem: Problem, settings: MixHopSettings) -> None:
        super().__init__(problem, settings)
        s, powers = settings, list(range(settings.order + 1))
        inputs = [problem.x.shape[1], *[s.width] * (s.layers - 1)]
        self.convs = nn.ModuleList(fed(pyg_layers().MixHopConv(size, s.hidden, powers)) for size in inputs)
        self.head = Linear(s.width, problem.classes, s.dropout, relu=True)
        self.dropout = Dropout(s.dropout)

    @classmethod
    def footprint(cls, problem: Problem, settings: MixHopSettings) -> Footprint:
        (nodes, inputs), width = problem.x.shape, settings.width
        weights = width * (inputs + (settings.layers - 1) * width + problem.classes)
        return Footprint(weights, weights + (2 * settings.layers + 4) * nodes * width)

    def forward(self, features: Features) -> Tensor:
        operator = self.problem.operator("gcn")
        first, *others = self.convs
        h = first(Operand(dropped(features, self.dropout)), operator)
        for conv in others:
            h = conv(Operand(self.dropout(h, relu=True)), operator)
        return self.head(h)
