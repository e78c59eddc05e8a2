"""One model on one split with one seed, and everything that is its own."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor

from eigen_trainer.config.settings import Settings
from eigen_trainer.data.checks import supervision
from eigen_trainer.data.problem import Problem
from eigen_trainer.models import model_type
from eigen_trainer.models.base import Informed, Model
from eigen_trainer.ops.dropout import dropouts
from eigen_trainer.ops.optimizers import Schedule, Slot, slots
from eigen_trainer.ops.randomness import RandomStream

Status = Literal["running", "finished", "diverged", "pruned"]


@dataclass(frozen=True)
class FitSpec:
    """All that a fit's result depends on, beside the store."""

    model: str
    settings: Settings
    split: int
    seed: int

    @property
    def name(self) -> str:
        return f"split-{self.split}-seed-{self.seed}"

    def build(self, problem: Problem) -> Model:
        """The untrained model. It starts on the CPU, and so is the same on every device."""
        with RandomStream(torch.device("cpu"), self.seed, self.split, 0).active():
            model = model_type(self.model)(problem, self.settings)
            for dropout in dropouts(model).values():
                dropout.seed()
        return model.to(problem.placement.device, problem.placement.dtype)


class Epoch(NamedTuple):
    """How the weights did after as many steps as there are earlier epochs. Epoch 0 is the untrained model."""

    train_loss: float
    val_loss: float
    val_score: float


class Fit:
    """Its tensors are made on first use, so a long queue of fits takes no memory. While it trains, they are
    views of its stack's."""

    def __init__(self, problem: Problem, spec: FitSpec) -> None:
        self.problem, self.spec, self.settings = problem, spec, spec.settings
        self.stream = RandomStream(problem.placement.device, spec.seed, spec.split, 1)
        """For a model that does not stack, and so may draw from torch's generator."""
        self.status: Status = "running"
        self.history: list[Epoch] = []
        self.best_epoch = 0

    @cached_property
    def model(self) -> Model:
        model, (labels, splits) = self.spec.build(self.problem), supervision(self.problem.store)
        for part in model.modules():
            if isinstance(part, Informed):
                part.inform(np.where(splits.train[self.spec.split], labels, -1))
        return model

    @cached_property
    def slots(self) -> list[Slot]:
        return slots(self.model.groups())

    @cached_property
    def best_weights(self) -> dict[str, Tensor]:
        return {name: weight.clone() for name, weight in self.weights.items()}

    @property
    def weights(self) -> dict[str, Tensor]:
        """The model's parameters and buffers."""
        return self.model.state_dict()

    @property
    def carried(self) -> dict[str, Tensor]:
        """All that it needs to go on, beside its weights and its stream."""
        keys = {f"dropout/{name}": each.key for name, each in dropouts(self.model).items()}
        return keys | {name: tensor for slot in self.slots for name, tensor in slot.state.items()}

    @property
    def schedule(self) -> Schedule:
        return Schedule(len(self.history), self.settings.lr_decay, self.settings.lr_decay_every)

    @property
    def epochs(self) -> int:
        return max(0, len(self.history) - 1)

    @property
    def best(self) -> Epoch:
        return self.history[self.best_epoch] if self.history else Epoch(math.inf, math.inf, -math.inf)

    @property
    def share_done(self) -> float:
        """For progress bars: the epochs so far, out of those it will take if it improves no more."""
        expected = min(self.settings.epochs, self.best_epoch + self.settings.patience)
        return self.epochs / expected if self.status == "running" else 1.0

    @property
    def failure(self) -> str | None:
        if self.status != "diverged":
            return None
        train, val, _ = self.history[-1]
        which, value = ("validation", val) if math.isfinite(train) else ("training", train)
        remedy = "Try a lower lr." if self.epochs else "Scale the features down."
        return f"diverged at epoch {self.epochs}: the {which} loss is {value}. {remedy}"

    def record(self, epoch: Epoch, improved: bool, goes_on: bool) -> None:
        if improved:
            self.best_epoch = len(self.history)
        self.history.append(epoch)
        if not goes_on:
            self.status = "finished" if math.isfinite(epoch.train_loss + epoch.val_loss) else "diverged"

    def release(self) -> None:
        """Free all but the history."""
        for name in ("model", "slots", "best_weights"):
            vars(self).pop(name, None)
