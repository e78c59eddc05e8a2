"""GCNII (Chen et al., 2020). From H₀ = ReLU(linear(X)), for l = 1 … L and with β = log(λ/l + 1):

H ← ReLU(((1 − α) Ã dropout(H) + α H₀) ((1 − β) I + β W_l))
"""

from torch import Tensor, nn

from eigen_storage.system.libraries import pyg_layers
from eigen_trainer.config.settings import BaselineSettings, Depth, Fraction, NonNegative, Positive
from eigen_trainer.data.problem import Problem
from eigen_trainer.models.base import COMMON_SPACE, Footprint, Model
from eigen_trainer.models.baselines.feeding import fed
from eigen_trainer.ops.dropout import Dropout
from eigen_trainer.ops.layers import Features, Linear
from eigen_trainer.ops.optimizers import Group


class GCNIISettings(BaselineSettings):
    layers: Depth = 16
    alpha: Fraction = 0.1
    lam: Positive = 0.5
    layer_decay: NonNegative | None = None


class GCNII(Model):
    settings: GCNIISettings
    settings_type = GCNIISettings
    space = COMMON_SPACE | {"layers": [8, 16, 32, 64], "alpha": [0.1, 0.2, 0.5], "lam": [0.5, 1.0, 1.5]}

    def __init__(self, problem: Problem, settings: GCNIISettings) -> None:
        super().__init__(problem, settings)
        s = settings
        self.first = Linear(problem.x.shape[1], s.hidden, s.dropout)
        self.convs = nn.ModuleList(
            fed(pyg_layers().GCN2Conv(s.hidden, s.alpha, s.lam, layer + 1, normalize=False))
            for layer in range(s.layers)
        )
        self.head = Linear(s.hidden, problem.classes, s.dropout, relu=True)
        self.dropout = Dropout(s.dropout)

    @classmethod
    def footprint(cls, problem: Problem, settings: GCNIISettings) -> Footprint:
        width = settings.layers * settings.hidden
        return Footprint(width * settings.hidden, (3 * width + 4 * settings.hidden) * problem.graph.nodes)

    def forward(self, features: Features) -> Tensor:
        h = start = self.first(features).relu()
        for conv in self.convs:
            h = conv(self.dropout(h, relu=True), start, self.problem.operator("gcn"))
        return self.head(h)

    def groups(self) -> list[Group]:
        s, outer = self.settings, [*self.first.parameters(), *self.head.parameters()]
        decay = s.weight_decay if s.layer_decay is None else s.layer_decay
        return [Group(outer, s.lr, s.weight_decay), Group(self.convs.parameters(), s.lr, decay)]
