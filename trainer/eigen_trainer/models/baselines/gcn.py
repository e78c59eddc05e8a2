"""GCN (Kipf and Welling, 2017): H ← ReLU(Ã dropout(H) W + b), with no ReLU after the last layer.

A residual adds dropout(H) V to that, and batch normalisation comes before the ReLU (Luo et al., 2024).
GraphSAGE (Hamilton et al., 2017) always has the residual, and the neighbours' mean for Ã.
With jumping knowledge (Xu et al., 2018), a linear head reads the states of all layers.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import ClassVar, Literal

import torch
from torch import Tensor, nn

from eigen_trainer.config.settings import BaselineSettings, Depth
from eigen_trainer.data.problem import Problem
from eigen_trainer.data.scaling import neighbour_means
from eigen_trainer.models.base import COMMON_SPACE, Footprint, Model
from eigen_trainer.ops.dropout import Dropout
from eigen_trainer.ops.layers import Features, Linear, affine, dropped, starting_weight
from eigen_trainer.ops.normalising import Norm
from eigen_trainer.ops.sparse import Sparse

DEPTH_SPACE = COMMON_SPACE | {"layers": [2, 4, 8], "batch_norm": [False, True]}


class GCNSettings(BaselineSettings):
    layers: Depth = 2
    residual: bool = False
    batch_norm: bool = False


class SAGESettings(GCNSettings):
    residual: ClassVar[bool] = True  # type: ignore[misc]


class JumpingSettings(GCNSettings):
    jump: Literal["cat", "max"] = "cat"


class _Convolution(nn.Module):
    """W and b start as those of PyG's `GCNConv` do, and have their names and shapes."""

    def __init__(self, inputs: int, outputs: int, residual: bool, normalised: bool) -> None:
        super().__init__()
        self.bias = nn.Parameter(torch.zeros(outputs))
        self.lin = nn.ParameterDict({"weight": nn.init.xavier_uniform_(torch.empty(outputs, inputs))})
        self.own = starting_weight(inputs, inputs, outputs) if residual else None
        self.norm = Norm(outputs) if normalised else nn.Identity()

    def forward(self, x: Features, operator: Sparse) -> Tensor:
        h = operator.times(affine(x, self.lin["weight"].mT), self.bias)
        return self.norm(h if self.own is None else h + affine(x, self.own))


class _Convolutions(Model):
    settings: GCNSettings
    stacks, rigid = True, ("layers", "hidden", "residual", "batch_norm", "jump")

    def __init__(self, problem: Problem, settings: GCNSettings, outputs: int) -> None:
        super().__init__(problem, settings)
        s = settings
        widths = [problem.x.shape[1], *[s.hidden] * (s.layers - 1), outputs]
        self.convs = nn.ModuleList(
            _Convolution(*pair, s.residual, s.batch_norm and number < s.layers)
            for number, pair in enumerate(pairwise(widths), 1)
        )
        self.dropout = Dropout(s.dropout)

    @classmethod
    def footprint(cls, problem: Problem, settings: GCNSettings) -> Footprint:
        (nodes, inputs), width = problem.x.shape, settings.layers * settings.hidden
        weights = width * (settings.hidden + problem.classes)
        return Footprint(
            weights + settings.residual * (weights + inputs * settings.hidden), 7 * width * nodes
        )

    def _operator(self) -> Sparse:
        return self.problem.operator("gcn")

    def _states(self, features: Features) -> Iterator[Tensor]:
        """Each layer's output, before its ReLU."""
        h = features
        for layer, conv in enumerate(self.convs):
            yield (h := conv(dropped(h, self.dropout, relu=layer > 0), self._operator()))


class GCN(_Convolutions):
    settings_type: ClassVar[type[GCNSettings]] = GCNSettings
    space = DEPTH_SPACE | {"residual": [False, True]}

    def __init__(self, problem: Problem, settings: GCNSettings) -> None:
        super().__init__(problem, settings, problem.classes)

    def forward(self, features: Features) -> Tensor:
        return list(self._states(features))[-1]


class GraphSAGE(GCN):
    settings_type, space = SAGESettings, DEPTH_SPACE

    def _operator(self) -> Sparse:
        return self.problem.once(neighbour_means)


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
