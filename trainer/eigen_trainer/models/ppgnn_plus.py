"""Our extension of PP-GNN: equation 9 and its advisers each learn alone, and then vote.

    Z = s₀ Z_filter + s₁ Z_context + s₂ Z_links + s₃ Z_deep + s₄ Z_labels

The shares s ≥ 0 are fitted on the validation nodes, in every epoch. The training nodes could not
set them, since every voter learns those by heart.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from pydantic import NonNegativeInt
from torch import Tensor, nn

from eigen_storage.store import Store
from eigen_trainer.config.settings import (
    Depth,
    Epochs,
    Fraction,
    NonNegative,
    Normalize,
    Positive,
    Rate,
    Select,
)
from eigen_trainer.data.features import has_features
from eigen_trainer.data.metrics import Targets, loss, uniform_loss
from eigen_trainer.data.problem import Problem
from eigen_trainer.models.advisers.base import Adviser
from eigen_trainer.models.advisers.deep import Deep, suggested
from eigen_trainer.models.advisers.labels import LabelReader
from eigen_trainer.models.advisers.shallow import BUMPS, Context, Links
from eigen_trainer.models.base import Decider, Footprint, logits
from eigen_trainer.models.ppgnn import PPGNN, PPGNNSettings
from eigen_trainer.models.shares import Ballot, cross_fitted, mixed
from eigen_trainer.ops.layers import MLP
from eigen_trainer.ops.optimizers import Group

VOTERS = ("filter", "context", "links", "deep", "labels")
ALWAYS_SEATED = 3
"""A checkpoint has a share for each of the first so many, even if it is switched off."""
STEPS = 3
"""For each epoch. They start from the last epoch's shares, which are close."""


class PlusSettings(PPGNNSettings):
    lr: Positive = 0.02
    weight_decay: NonNegative = 3e-4
    patience: Epochs = 50
    select: Select = "loss"
    normalize: Normalize = "auto"
    label_smoothing: Rate = 0.05
    alpha: Fraction = 0.2
    filter_lr: Positive | None = 0.005
    input_dropout: Rate = 0.5
    context: NonNegativeInt = 32
    links: NonNegativeInt = 64
    hub_power: Fraction = 0.7
    context_decay: NonNegative = 5e-3
    links_decay: NonNegative = 5e-4
    deep: NonNegativeInt = 32
    layers: Depth | None = None
    deep_dropout: Rate | None = None
    deep_decay: NonNegative | None = None
    labels: NonNegativeInt = 24


@dataclass(eq=False)
class Voting(Decider):
    """The part of an epoch in which advisers learn, and the voters' shares are fitted on validation."""

    model: PPGNNPlus

    def __post_init__(self) -> None:
        model, labels, classes = self.model, self.val.labels, self.model.problem.classes
        self._ballot = Ballot(labels, classes, model.seated, model.shares)
        self._abstention = model.shares.new_zeros(len(labels), classes, labels.shape[1])
        self._smoothing = model.shares.new_tensor([each.settings.label_smoothing for each in model.members])

    def run(self, own: Tensor) -> Tensor:
        """From the filters' logits on validation to those of the vote, both (S, C, m).

        Leaves the gradients in the advisers, and the new shares in the model.
        """
        votes, shares = torch.stack([own, *map(self._consult, self.model.seats())], 1), self.model.shares
        return mixed(shares.copy_(self._ballot.improved(shares, votes, STEPS)), votes)

    def _consult(self, adviser: Adviser | None) -> Tensor:
        """(S, C, m), its logits on validation."""
        if adviser is None:
            return self._abstention
        features, labels = self.model.features, self.train.labels
        states = adviser.train().states(features)
        log_p = adviser(self.train.rows(states)).mT.contiguous().log_softmax(1)
        loss(log_p, labels).lerp(uniform_loss(log_p, labels), self._smoothing).sum().backward()
        with torch.no_grad():
            adviser.eval()
            return adviser(self.val.rows(adviser.states(features) if adviser.noisy else states)).mT


class PPGNNPlus(PPGNN):
    settings: PlusSettings
    settings_type, decider = PlusSettings, Voting
    rigid = ("context", "links", "hub_power", "deep", "layers", "labels")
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
        super().__init__(problem, settings := self.completed(problem.store, settings))
        s, advisers = settings, dict[str, Adviser]()
        nn.init.zeros_(self.pieces.gamma)
        if s.context:
            advisers["context"] = Context(problem, s.context, s.dropout)
        if s.links:
            advisers["links"] = Links(problem, s.links, s.dropout, s.hub_power)
        if s.deep:
            advisers["deep"] = Deep(problem, s.layers or 1, s.deep, s.deep_dropout or 0)
        if s.labels:
            advisers["labels"] = LabelReader(problem, s.labels, s.dropout, problem.resolved(s.k))
        self.advisers = nn.ModuleDict(advisers)
        self.voters = [name for seat, name in enumerate(VOTERS) if seat < ALWAYS_SEATED or name in advisers]
        present = torch.tensor([name == "filter" or name in advisers for name in self.voters])
        self.register_buffer("shares", present / present.sum())

    def _layers(self) -> MLP:
        s = self.settings
        return MLP(self.problem.x.shape[1], s.hidden, self.problem.classes, s.dropout, s.input_dropout)

    @classmethod
    def completed(cls, store: Store, settings: Any) -> PlusSettings:
        super().completed(store, settings)
        sizes = (
            zip(("layers", "deep_dropout", "deep_decay"), suggested(store), strict=True)
            if settings.deep
            else ()
        )
        return settings.model_copy(update={name: x for name, x in sizes if getattr(settings, name) is None})

    @classmethod
    def stand_in(cls, store: Store, settings: Mapping[str, Any]) -> str | None:
        return None if has_features(store) or settings.get("labels") == 0 else "ppgnn-labels"

    @classmethod
    def footprint(cls, problem: Problem, settings: PlusSettings) -> Footprint:
        s, (nodes, inputs) = cls.completed(problem.store, settings), problem.x.shape
        depth, labels = (
            (s.layers or 0) * s.deep,
            LabelReader.footprint(problem, s.labels) if s.labels else Footprint(),
        )
        weights = (2 * inputs + BUMPS) * s.context + nodes * s.links + 2 * s.deep * (inputs + depth)
        activations = max(nodes * 6 * max(s.context, s.links, depth), labels.activations)
        return Footprint(weights + labels.weights, activations + 8 * nodes * problem.classes)

    def seats(self) -> list[Adviser | None]:
        """The voters after the filter, with None for one that is switched off."""
        present: dict[str, Any] = dict(self.advisers.items())
        return [present.get(name) for name in self.voters[1:]]

    @property
    def seated(self) -> list[bool]:
        return [True, *(each is not None for each in self.seats())]

    @torch.no_grad()
    def held_out(self, val: Targets) -> tuple[Tensor, Tensor]:
        own = logits(self.problem, [self(self.features)])[0]
        others = (
            each(each.states(self.features)) if each else torch.zeros_like(own) for each in self.seats()
        )
        votes = torch.stack([val.logits(z[None]) for z in (own, *others)], 1)
        return mixed(self.shares[None], votes), cross_fitted(self.shares, votes, val.labels, self.seated)

    def decide(self, own: Tensor) -> Tensor:
        votes = zip(self.shares[1:], self.seats(), strict=True)
        return sum((s * each(each.states(self.features)) for s, each in votes if each), self.shares[0] * own)

    def groups(self) -> list[Group]:
        s, groups = self.settings, super().groups()
        decays = {"context": s.context_decay, "links": s.links_decay, "deep": s.deep_decay or 0}
        for name, each in self.advisers.items():
            groups += (
                each.groups(s.lr)
                if isinstance(each, LabelReader)
                else [Group(each.parameters(), s.lr, decays[name])]
            )
        return groups
