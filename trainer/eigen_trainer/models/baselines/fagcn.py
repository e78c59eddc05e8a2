"""FAGCN (Bo et al., 2021). From H₀ = ReLU(linear(X)), with A the operator `sym`:

h_i ← ε h₀_i + Σ_j tanh(gᵀ[h_i ‖ h_j]) A_ij h_j
"""

from torch import Tensor, nn

from eigen_storage.system.libraries import pyg_layers
from eigen_trainer.config.settings import BaselineSettings, Depth, Fraction
from eigen_trainer.data.problem import Problem
from eigen_trainer.models.base import COMMON_SPACE, Footprint, Model
from eigen_trainer.models.baselines.feeding import edge_list
from eigen_trainer.ops.dropout import Dropout
from eigen_trainer.ops.layers import Features, Linear


class FAGCNSettings(BaselineSettings):
    layers: Depth = 2
    eps: Fraction = 0.3


class FAGCN(Model):
    settings_type = FAGCNSettings
    space = COMMON_SPACE | {"layers": {"low": 1, "high": 8}, "eps": {"low": 0.1, "high": 1.0}}
    replayable = False

    def __init__(self, problem: Problem, settings: FAGCNSettings) -> None:
        super().__init__(problem, settings)
        s = settings
        self.first = Linear(problem.x.shape[1], s.hidden, s.dropout)
        self.convs = nn.ModuleList(
            pyg_layers().FAConv(s.hidden, s.eps, s.dropout, normalize=False) for _ in range(s.layers)
        )
        self.head = Linear(s.hidden, problem.classes, 0.0)
        self.dropout = Dropout(s.dropout)

    @classmethod
    def footprint(cls, problem: Problem, settings: FAGCNSettings) -> Footprint:
        """Every edge carries a message as wide as a node's state."""
        graph = problem.graph
        return Footprint(0, 2 * (graph.edges + graph.nodes) * (settings.layers + 4) * (settings.hidden + 6))

    def forward(self, features: Features) -> Tensor:
        h = start = self.first.activated(features, self.dropout)
        for conv in self.convs:
            h = conv(h, start, *self.problem.once(edge_list, "sym"))
        return self.head(h)
