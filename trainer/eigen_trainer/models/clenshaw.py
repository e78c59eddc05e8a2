"""ClenshawGCN (Guo and Wei, "Clenshaw Graph Neural Networks"), its ablations and its Horner warm-up.

H* = dropout(ReLU(linear(dropout(X)))) goes through `ClenshawLayers`, then ReLU, dropout and a linear head.
"""

from typing import ClassVar

import numpy as np
import torch
from scipy.sparse.csgraph import reverse_cuthill_mckee
from torch import Tensor

from eigen_trainer.config.settings import (
    Depth,
    Epochs,
    Fraction,
    NonNegative,
    Normalize,
    Positive,
    Rate,
    Select,
    Settings,
)
from eigen_trainer.data.problem import Problem
from eigen_trainer.models.base import Footprint, Model, Response
from eigen_trainer.ops.dropout import Dropout
from eigen_trainer.ops.filters.clenshaw import ClenshawLayers, ClenshawSeries
from eigen_trainer.ops.filters.polynomial import CHEBYSHEV, POWERS, Recurrence
from eigen_trainer.ops.layers import Features, Linear
from eigen_trainer.ops.optimizers import Group
from eigen_trainer.ops.sparse import Sparse

CROWDED = 40
"""The mean degree from which the layers wait for their neighbours' states, and gain from a better order."""

RATES = [0.0005, 0.001, 0.005, 0.01, 0.02, 0.03, 0.04, 0.05]
DECAYS = [1e-8, 1e-7, 1e-6, 1e-5, 1e-4, 1e-3]
DROPOUTS = [0.0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7]
SERIES_SPACE = {
    "order": {"low": 4, "high": 32, "step": 4},
    "dropout": DROPOUTS,
    "lr": RATES,
    "weight_decay": DECAYS,
    "alpha_lr": RATES,
    "alpha_decay": DECAYS,
    "momentum": [0.8, 0.85, 0.9, 0.95],
}
WEIGHTS_SPACE = SERIES_SPACE | {"lam": [0.5, 1.0, 1.5, 2.0], "layer_lr": RATES, "layer_decay": DECAYS}


class SeriesSettings(Settings):
    """The poster's protocol. `lr` and `weight_decay` are those of the two outer linear layers."""

    epochs: Epochs = 2000
    patience: Epochs = 300
    select: Select = "loss"
    lr_decay: Fraction = 1.0
    normalize: Normalize = "rows"
    lr: Positive = 0.04
    weight_decay: NonNegative = 1e-3
    order: Depth = 8
    alpha_lr: Positive = 0.03
    alpha_decay: NonNegative = 1e-5
    momentum: Rate = 0.85


class WeightedSettings(SeriesSettings):
    lam: Positive = 1.0
    layer_lr: Positive = 0.01
    layer_decay: NonNegative = 1e-4


class ClenshawSettings(WeightedSettings):
    layer_dropout: Rate = 0.1


class ClenshawGCN(Model):
    """The layers have weights, and activations, as far as the settings provide for them."""

    settings: SeriesSettings
    settings_type: ClassVar[type[SeriesSettings]] = ClenshawSettings
    space = WEIGHTS_SPACE | {"layer_dropout": DROPOUTS}
    basis: ClassVar[Recurrence] = CHEBYSHEV
    stacks, rigid = True, ("order", "hidden")

    def __init__(self, problem: Problem, settings: SeriesSettings) -> None:
        super().__init__(problem, settings)
        s = settings
        self.first = Linear(problem.x.shape[1], s.hidden, s.dropout)
        self.dropout = Dropout(s.dropout)
        self.head = Linear(s.hidden, problem.classes, s.dropout, relu=True)
        self.layers = ClenshawSeries(s.order, self.basis)
        if isinstance(s, WeightedSettings):
            activation = isinstance(s, ClenshawSettings)
            rate = getattr(s, "layer_dropout", 0.0)
            self.layers = ClenshawLayers(s.hidden, s.order, s.lam, rate, activation, self.basis)

    @classmethod
    def footprint(cls, problem: Problem, settings: SeriesSettings) -> Footprint:
        layers = settings.order + 1 if isinstance(settings, WeightedSettings) else 0
        weights = layers * settings.hidden**2
        copies = (2 + torch.get_num_threads()) * weights  # each thread sums gradients of its own
        return Footprint(weights, copies + (2 * layers + 8) * problem.graph.nodes * settings.hidden)

    def forward(self, features: Features) -> Tensor:
        start = self.first.activated(features, self.dropout)
        graph = self.problem.graph
        if 2 * graph.edges < CROWDED * graph.nodes:
            return self.head(self.layers(start, self.problem.operator("gcn")))
        order, places, operator = self.problem.once(_neighbours_together)
        return self.head(self.layers(start.index_select(-2, order), operator).index_select(-2, places))

    def response(self, values: np.ndarray) -> Response:
        """The series that α stands for. The layers' weights and activations are no part of it."""
        h = self.layers.alpha.numpy(force=True)[::-1] @ self.basis.at(values, self.settings.order)
        return Response("gcn", {"polynomial": h})

    def groups(self) -> list[Group]:
        s, alpha = self.settings, self.layers.alpha
        groups = [Group([*self.first.parameters(), *self.head.parameters()], s.lr, s.weight_decay)]
        if isinstance(s, WeightedSettings):
            inner = [p for p in self.layers.parameters() if p is not alpha]
            groups.append(Group(inner, s.layer_lr, s.layer_decay))
        return [*groups, Group([alpha], s.alpha_lr, s.alpha_decay, s.momentum)]


def _neighbours_together(problem: Problem) -> tuple[Tensor, Tensor, Sparse]:
    """A node order that keeps neighbours in the cache, each node's place in it, and Ã in that order."""
    matrix = problem.graph.operator("gcn")
    order = reverse_cuthill_mckee(matrix, symmetric_mode=True).astype(np.int64)
    operator = Sparse.of(matrix[order][:, order].sorted_indices(), problem.placement, symmetric=True)
    nodes = torch.as_tensor(order, device=problem.placement.device)
    return nodes, nodes.argsort(), operator


class NoActivations(ClenshawGCN):
    settings_type, space = WeightedSettings, WEIGHTS_SPACE


class NoActivationsOrWeights(ClenshawGCN):
    settings_type, space = SeriesSettings, SERIES_SPACE


class Horner(ClenshawGCN):
    basis = POWERS
