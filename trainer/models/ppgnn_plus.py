"""Our extension of PP-GNN: equation 9 and two advisers each learn alone, and then vote.

    Z = s₀ Z_filter + s₁ Z_context + s₂ Z_links

The shares s ≥ 0 are fitted on the validation nodes, by `trainer.fitting.voting`. The training nodes could not
set them, since every voter learns those by heart.
"""

from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from trainer.layers import MLP, Features
from trainer.models.advisers import BUMPS, Adviser, Context, Links
from trainer.models.base import Filtered, Footprint, Group
from trainer.models.ppgnn import PPGNN, PPGNNSettings
from trainer.problem import Problem
from trainer.settings import FRACTION, NON_NEGATIVE, POSITIVE, RATE, inherited, setting, whole

VOTERS = ("filter", "context", "links")


@dataclass(frozen=True)
class PlusSettings(PPGNNSettings):
    lr: float = inherited("lr", 0.02)
    weight_decay: float = inherited("weight_decay", 1e-4)
    patience: int = inherited("patience", 50)
    select: str = inherited("select", "loss")
    normalize: str = inherited("normalize", "auto")
    label_smoothing: float = inherited("label_smoothing", 0.1)
    alpha: float = setting(0.2, FRACTION)
    filter_lr: float | None = setting(0.005, POSITIVE)
    input_dropout: float = setting(0.5, RATE)
    members: int = setting(1, whole(1, 64), switch=True)
    context: int = setting(32, whole(0))
    links: int = setting(64, whole(0))
    hub_power: float = setting(0.7, FRACTION)
    adviser_decay: float = setting(5e-4, NON_NEGATIVE)


class PPGNNPlus(PPGNN):
    settings: PlusSettings
    settings_type = PlusSettings
    space: ClassVar[dict[str, Any]] = {
        "lr": {"low": 0.01, "high": 0.04, "log": True},
        "dropout": {"low": 0.4, "high": 0.8},
        "input_dropout": [0.0, 0.2, 0.5, 0.7],
        "weight_decay": {"low": 3e-5, "high": 7e-4, "log": True},
        "filter_lr": {"low": 1e-3, "high": 0.015, "log": True},
        "alpha": [0.2, 0.9],
        "k": [64, 1024],
        "context": [0, 32],
        "links": [0, 64],
        "adviser_decay": {"low": 2e-4, "high": 2e-3, "log": True},
    }
    shares: Tensor

    def __init__(self, problem: Problem, settings: PlusSettings) -> None:
        super().__init__(problem, settings)
        s, advisers = settings, dict[str, Adviser]()
        nn.init.zeros_(self.pieces.gamma)
        if s.context:
            advisers["context"] = Context(problem, s.context, s.dropout)
        if s.links:
            advisers["links"] = Links(problem, s.links, s.dropout, s.hub_power)
        self.advisers = nn.ModuleDict(advisers)
        self.members, self.twins = s.members, nn.ModuleList(self._layers() for _ in range(s.members - 1))
        present = torch.tensor([name == "filter" or name in advisers for name in VOTERS])
        self.register_buffer("shares", present / present.sum())

    def _layers(self) -> MLP:
        s = self.settings
        return MLP(self.problem.x.shape[1], s.hidden, self.problem.classes, s.dropout, s.input_dropout)

    @classmethod
    def footprint(cls, problem: Problem, settings: PlusSettings) -> Footprint:
        s, (nodes, inputs) = settings, problem.x.shape
        weights = (2 * inputs + BUMPS) * s.context + nodes * s.links + (s.members - 1) * inputs * s.hidden
        twins = (s.members - 1) * (problem.entries + nodes * (3 * s.hidden + 16 * problem.classes))
        return Footprint(weights, twins + nodes * (6 * max(s.context, s.links) + 8 * problem.classes))

    def lessons(self) -> list[Tensor | Filtered]:
        return [self._filtered(mlp(self.features)) for mlp in (self.mlp, *self.twins)]

    def forward(self, features: Features) -> Filtered:
        """The members share the filter, which is linear, and so their mean needs only one pass."""
        z0 = self.mlp(features)
        return self._filtered(
            sum((mlp(features) for mlp in self.twins), z0) / self.members if self.twins else z0
        )

    def seats(self) -> list[Adviser | None]:
        """The voters after the filter, with None for one that is switched off."""
        present: dict[str, Any] = dict(self.advisers.items())
        return [present.get(name) for name in VOTERS[1:]]

    def decide(self, own: Tensor) -> Tensor:
        votes = zip(self.shares[1:], self.seats(), strict=True)
        return sum((s * each(each.states(self.features)) for s, each in votes if each), self.shares[0] * own)

    def _groups(self) -> list[Group]:
        s = self.settings
        own = [
            (self.advisers.parameters(), s.lr, s.adviser_decay),
            (self.twins.parameters(), s.lr, s.weight_decay),
        ]
        return [*super()._groups(), *own]
