"""Our extension of PP-GNN: equation 9 and two advisers each learn alone, and then vote.

    Z = s₀ Z_filter + s₁ Z_context + s₂ Z_links

The shares s ≥ 0 are fitted on the validation nodes, by `fitting.voting`. The training nodes could not
set them, since every voter learns those by heart.
"""

from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from eigen_trainer.config.settings import FRACTION, NON_NEGATIVE, POSITIVE, RATE, inherited, setting, whole
from eigen_trainer.data.problem import Problem
from eigen_trainer.models.advisers import BUMPS, Adviser, Context, Links
from eigen_trainer.models.base import Footprint
from eigen_trainer.models.ppgnn import PPGNN, PPGNNSettings
from eigen_trainer.ops.layers import MLP
from eigen_trainer.ops.optimizers import Group

VOTERS = ("filter", "context", "links")


@dataclass(frozen=True)
class PlusSettings(PPGNNSettings):
    lr: float = inherited("lr", 0.02)
    weight_decay: float = inherited("weight_decay", 3e-4)
    patience: int = inherited("patience", 50)
    select: str = inherited("select", "loss")
    normalize: str = inherited("normalize", "auto")
    label_smoothing: float = inherited("label_smoothing", 0.05)
    consistency: float = inherited("consistency", 0.0)
    alpha: float = setting(0.2, FRACTION)
    filter_lr: float | None = setting(0.005, POSITIVE)
    input_dropout: float = setting(0.5, RATE)
    context: int = setting(32, whole(0))
    links: int = setting(64, whole(0))
    hub_power: float = setting(0.7, FRACTION)
    context_decay: float = setting(5e-3, NON_NEGATIVE)
    links_decay: float = setting(5e-4, NON_NEGATIVE)


class PPGNNPlus(PPGNN):
    settings: PlusSettings
    settings_type = PlusSettings
    space: ClassVar[dict[str, Any]] = {
        "input_dropout": [0.0, 0.5, 0.7],
        "weight_decay": {"low": 1e-4, "high": 1.5e-3, "log": True},
        "label_smoothing": [0.0, 0.05, 0.1],
        "consistency": [0.0, 0.3],
        "filter_lr": {"low": 1e-3, "high": 1e-2, "log": True},
        "k": [64, 1024],
        "context_decay": {"low": 1e-3, "high": 1e-2, "log": True},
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
        present = torch.tensor([name == "filter" or name in advisers for name in VOTERS])
        self.register_buffer("shares", present / present.sum())

    def _layers(self) -> MLP:
        s = self.settings
        return MLP(self.problem.x.shape[1], s.hidden, self.problem.classes, s.dropout, s.input_dropout)

    @classmethod
    def footprint(cls, problem: Problem, settings: PlusSettings) -> Footprint:
        s, (nodes, inputs) = settings, problem.x.shape
        weights = (2 * inputs + BUMPS) * s.context + nodes * s.links
        return Footprint(weights, nodes * (6 * max(s.context, s.links) + 8 * problem.classes))

    def seats(self) -> list[Adviser | None]:
        """The voters after the filter, with None for one that is switched off."""
        present: dict[str, Any] = dict(self.advisers.items())
        return [present.get(name) for name in VOTERS[1:]]

    def decide(self, own: Tensor) -> Tensor:
        votes = zip(self.shares[1:], self.seats(), strict=True)
        return sum((s * each(each.states(self.features)) for s, each in votes if each), self.shares[0] * own)

    def _groups(self) -> list[Group]:
        s = self.settings
        decays = {"context": s.context_decay, "links": s.links_decay}
        return [
            *super()._groups(),
            *((each.parameters(), s.lr, decays[name]) for name, each in self.advisers.items()),
        ]
