"""What a model is, and how several of them share one pass over the graph."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from eigen_storage.records.graph import Operator
from eigen_trainer.config.settings import Settings
from eigen_trainer.data.metrics import Targets
from eigen_trainer.data.problem import Problem
from eigen_trainer.data.scaling import Scaler
from eigen_trainer.ops.filters.basis import WantedRows
from eigen_trainer.ops.filters.polynomial import PolynomialTerm, polynomial
from eigen_trainer.ops.filters.spectral import SpectralTerm, spectral
from eigen_trainer.ops.layers import Features
from eigen_trainer.ops.optimizers import Adam, Optimizer
from eigen_trainer.ops.randomness import RandomStream

COMMON_SPACE: dict[str, Any] = {
    "lr": [0.001, 0.003, 0.005, 0.008, 0.01],
    "dropout": [0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8],
    "weight_decay": [1e-4, 5e-4, 1e-3, 5e-3, 1e-2, 5e-2, 1e-1],
    "hidden": [16, 32, 64],
}
"""The ranges that the PP-GNN paper searches for every model (A.4)."""
LINEAR_SPACE = {name: choices for name, choices in COMMON_SPACE.items() if name != "hidden"}


@dataclass(frozen=True, eq=False)
class Filtered:
    """Logits that are still to be filtered: the sum of the terms, of which there is at least one."""

    spectral: SpectralTerm | None = None
    polynomial: PolynomialTerm | None = None
    bias: Tensor | None = None
    """(C,), added after the filter."""


@dataclass(frozen=True, eq=False)
class Response:
    """A learned filter h(λ), as in Figure 1 of the PP-GNN paper."""

    operator: Operator
    """Whose eigenvalues λ are. A model without bins has its own, whatever the store's is."""
    parts: dict[str, np.ndarray]
    """Named terms that add up to h, each at the values asked for."""
    edges: np.ndarray = field(default_factory=lambda: np.empty(0))
    """Where bins begin and end, ascending."""

    @property
    def total(self) -> np.ndarray:
        return np.sum(list(self.parts.values()), axis=0)


class Footprint(NamedTuple):
    """How many numbers a fit holds."""

    weights: int = 0
    activations: int = 0
    """At the peak of a step."""


@dataclass(eq=False)
class Decider:
    """What stands for `Model.decide` in each epoch of S fits. A subclass may fit buffers on `val`, and leave
    gradients from `train` in parts of the models that `forward` does not reach."""

    models: Sequence[Model]
    streams: Sequence[RandomStream]
    train: Targets
    val: Targets

    def run(self, own: Tensor) -> Tensor:
        """The logits to score, from those that `forward` led to on validation: both (S, C, m)."""
        return own


class Model(nn.Module):
    """One fit's network. `forward` maps the features to (n, C) logits, or to a `Filtered` if it ends in a
    linear filter. The loop then applies the filters of all its fits in one pass; nothing else differs."""

    settings_type: ClassVar[type[Settings]] = Settings
    space: ClassVar[dict[str, Any]] = COMMON_SPACE
    """What `trainer sweep` searches, written as in a --space file."""
    spectral: ClassVar[bool] = False
    """Whether it uses the store's eigenpairs."""
    ends_in_filter: ClassVar[bool] = False
    """Whether `forward` returns a `Filtered`."""
    replayable: ClassVar[bool] = True
    """Whether a CUDA graph can record its step, which must then never wait for the device."""
    decider: ClassVar[type[Decider]] = Decider

    def __init__(self, problem: Problem, settings: Settings) -> None:
        super().__init__()
        self.problem, self.settings = problem, settings
        self.scaler = Scaler(problem, settings.normalize)

    @cached_property
    def features(self) -> Features:
        """What `forward` is called with. A checkpoint must be loaded before they are asked for."""
        return self.scaler.features()

    @classmethod
    def footprint(cls, problem: Problem, settings: Any) -> Footprint:
        """What a fit holds beyond what a two-layer MLP with a filter does."""
        return Footprint()

    @property
    def noisy(self) -> bool:
        """Whether its output in training may differ from that in evaluation, as `consistency` penalises."""
        return True

    def forward(self, features: Features) -> Tensor | Filtered:
        raise NotImplementedError

    def decide(self, own: Tensor) -> Tensor:
        """The logits that it predicts with, from those that `forward` led to: both (..., n, C)."""
        return own

    def penalty(self) -> Tensor | None:
        """What to add to the loss of the training pass that has just run."""
        return None

    def response(self, values: np.ndarray) -> Response | None:
        """The learned filter at these eigenvalues, if the model has a single one."""
        return None

    @torch.no_grad()
    def predict(self) -> Tensor:
        """(n, C) logits. Call `eval` first."""
        return self.decide(logits(self.problem, [self(self.features)], 0)[0])

    @torch.no_grad()
    def embeddings(self) -> Tensor:
        """(n, d), what the nodes are classified by: the input of the last layer where that is a linear
        `head`, and otherwise Z, which Figure 2 of the PP-GNN paper plots. Call `eval` first."""
        if not hasattr(self, "head"):
            return self.predict()
        seen: list[Tensor] = []
        with self.get_submodule("head").register_forward_pre_hook(lambda _, inputs: seen.extend(inputs)):
            self(self.features)
        return seen[0]

    def optimizers(self) -> list[Optimizer]:
        return [Adam([(self.parameters(), self.settings.lr, self.settings.weight_decay)])]


def logits(
    problem: Problem, outputs: Sequence[Tensor | Filtered], learners: int, rows: WantedRows | None = None
) -> Tensor:
    """Finish the outputs of S calls to one kind of model: (S, n, C), right at least on `rows`.

    Only the first `learners` outputs need gradients.
    """
    filtered = [output for output in outputs if isinstance(output, Filtered)]
    if not filtered:
        return torch.stack([output for output in outputs if isinstance(output, Tensor)])
    parts = []
    if terms := [output.spectral for output in filtered if output.spectral]:
        parts.append(spectral(problem.basis, terms, learners, rows))
    if series := [output.polynomial for output in filtered if output.polynomial]:
        parts.append(polynomial(series, learners))
    if biases := [output.bias for output in filtered if output.bias is not None]:
        parts.append(torch.stack(biases)[:, None])
    return sum(parts[1:], parts[0])
