"""GCN (Kipf and Welling, 2017): H ← ReLU(Ã dropout(H) W + b), with no ReLU after the last layer.

With jumping knowledge (Xu et al., 2018), a linear head reads the states of all layers.
"""

from collections.abc import Iterator
from itertools import pairwise, starmap
from typing import Literal

import torch
from torch import Tensor, nn

from eigen_trainer.config.settings import Depth, Settings
from eigen_trainer.data.problem import Problem
from eigen_trainer.models.base import COMMON_SPACE, Footprint, Model
from eigen_trainer.ops.dropout import Dropout
from eigen_trainer.ops.layers import Features, Linear, affine, dropped
from eigen_trainer.ops.sparse import Sparse


class GCNSettings(Settings):
    layers: Depth = 2


class JumpingSettings(GCNSettings):
    jump: Literal["cat", "max"] = "cat"


class _Convolution(nn.Module):
    """Ã X W + b. Its weights start as those of PyG's `GCNConv` do, and have their names and shapes."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.bias = nn.Parameter(torch.zeros(outputs))
        self.lin = nn.ParameterDict({"weight": nn.init.xavier_uniform_(torch.empty(outputs, inputs))})

    def forward(self, x: Features, operator: Sparse) -> Tensor:
        return operator.times(affine(x, self.lin["weight"].mT), self.bias)


class _Convolutions(Model):
    settings: GCNSettings
    stacks, rigid = True, ("layers", "hidden", "jump")

    def __init__(self, problem: Problem, settings: GCNSettings, outputs: int) -> None:
        super().__init__(problem, settings)
        widths = [problem.x.shape[1], *[settings.hidden] * (settings.layers - 1), outputs]
        self.convs = nn.ModuleList(starmap(_Convolution, pairwise(widths)))
        self.dropout = Dropout(settings.dropout)

    @classmethod
    def footprint(cls, problem: Problem, settings: GCNSettings) -> Footprint:
        width = settings.layers * settings.hidden
        return Footprint(width * (settings.hidden + problem.classes), 7 * width * problem.graph.nodes)

    def _states(self, features: Features) -> Iterator[Tensor]:
        """Each layer's output, before its ReLU."""
        h, operator = features, self.problem.operator("gcn")
        for layer, conv in enumerate(self.convs):
            yield (h := conv(dropped(h, self.dropout, relu=layer > 0), operator))


class GCN(_Convolutions):
    settings_type = GCNSettings

    def __init__(self, problem: Problem, settings: GCNSettings) -> None:
        super().__init__(problem, settings, problem.classes)

    def forward(self, features: Features) -> Tensor:
        return list(self._states(features))[-1]


class JumpingGCN(_Convolutions):
    settings: JumpingSettings
    settings_type = JumpingSettings
    space = COMMON_SPACE | {"layers": [2, 3, 4], "jump": ["cat", "max"]}

    def __init__(self, problem: Problem, settings: JumpingSettings) -> None:
        super().__init__(problem, settings, settings.hidden)
        width = settings.hidden * (settings.layers if settings.jump == "cat" else 1)
        self.head = Linear(width, problem.classes, settings.dropout, relu=True)

    def forward(self, features: Features) -> Tensor:
        states = list(self._states(features))  # the head's ReLU commutes with the jump
        return self.head(
            torch.cat(states, -1) if self.settings.jump == "cat" else torch.stack(states).amax(0)
        )
