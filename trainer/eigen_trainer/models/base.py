"""What a model is, and how its passes share one product with the graph."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from eigen_storage.errors import InputError
from eigen_storage.records.graph import Operator
from eigen_storage.store import Store
from eigen_trainer.config.settings import Settings
from eigen_trainer.data.metrics import Targets
from eigen_trainer.data.problem import Problem
from eigen_trainer.data.scaling import Scaler
from eigen_trainer.ops.dropout import dropouts
from eigen_trainer.ops.filters.basis import WantedRows
from eigen_trainer.ops.filters.polynomial import PolynomialTerm, polynomial
from eigen_trainer.ops.filters.spectral import SpectralTerm, spectral
from eigen_trainer.ops.layers import Features
from eigen_trainer.ops.optimizers import Group
from eigen_trainer.ops.stacking import Stackable

COMMON_SPACE: dict[str, Any] = {
    "lr": [0.001, 0.003, 0.005, 0.008, 0.01],
    "dropout": [0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8],
    "weight_decay": [1e-4, 5e-4, 1e-3, 5e-3, 1e-2, 5e-2, 1e-1],
    "hidden": [16, 32, 64],
}
"""The ranges that the PP-GNN paper searches for every model (A.4)."""
LINEAR_SPACE = {name: choices for name, choices in COMMON_SPACE.items() if name != "hidden"}
FEW_CLASSES = 16
"""Up to so many, a column less saves a filter more than it costs to take it out and put it back."""


@dataclass(frozen=True, eq=False)
class Filtered:
    """Logits that are still to be filtered: the sum of the terms, of which there is at least one."""

    spectral: SpectralTerm | None = None
    polynomial: PolynomialTerm | None = None
    bias: Tensor | None = None
    """(..., C), added after the filter."""

    def mapped(self, linear: Callable[[Tensor], Tensor]) -> Filtered:
        """What gives `linear` of these logits, if it acts on the classes alone."""
        once = cache(linear)  # the terms often share their signal
        return Filtered(
            self.spectral and replace(self.spectral, signal=once(self.spectral.signal)),
            self.polynomial and replace(self.polynomial, signal=once(self.polynomial.signal)),
            None if self.bias is None else linear(self.bias),
        )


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
    """What stands for `Model.decide` in each epoch of a stack. A subclass may fit buffers on `val`, and leave
    gradients from `train` in parts of the model that `forward` does not reach."""

    model: Model
    train: Targets
    val: Targets

    def run(self, own: Tensor) -> Tensor:
        """The logits to score, from those that `forward` led to on validation: both (S, C, m)."""
        return own


class Informed(Stackable):
    """A part of a model that reads the fit's training labels. They are put into it before it trains, and are
    part of its checkpoint."""

    known: Tensor
    """(n,), and -1 outside the training nodes."""
    by_node: ClassVar = {"known": -1}

    def __init__(self, problem: Problem) -> None:
        super().__init__()
        self.problem = problem
        self.register_buffer("known", torch.full([problem.graph.nodes], -1))
        self.count = 0

    def inform(self, labels: np.ndarray) -> None:
        self.known.copy_(torch.from_numpy(labels))
        self.count = int(np.count_nonzero(labels >= 0))

    def one_hot(self) -> Tensor:
        """Y, (..., n, C)."""
        classes = torch.arange(self.problem.classes, device=self.known.device)
        return (self.known[..., None] == classes).to(self.problem.placement.dtype)


class Model(Stackable):
    """One fit's network, or a stack of those. `forward` maps the features to (..., n, C) logits, or to a
    `Filtered` if it ends in a linear filter, which then serves training and evaluation in one pass."""

    settings_type: ClassVar[type[Settings]] = Settings
    space: ClassVar[dict[str, Any]] = COMMON_SPACE
    """What `trainer sweep` searches, written as in a --space file."""
    spectral: ClassVar[bool] = False
    """Whether it uses the store's eigenpairs."""
    reads_features: ClassVar[bool] = True
    ends_in_filter: ClassVar[bool] = False
    """Whether `forward` returns a `Filtered`."""
    stacks: ClassVar[bool] = False
    """Whether `forward` takes a leading axis of fits on its weights, and draws only through `Dropout`."""
    rigid: ClassVar[tuple[str, ...]] = ()
    """The settings that the fits of a stack must share. Others that shape a weight pad it with zeros."""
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
        return self.members[0].scaler.features() if self.reads_features else torch.empty(0)

    @classmethod
    def completed(cls, store: Store, settings: Any) -> Settings:
        """With the settings filled in whose defaults follow from the data."""
        if settings.k == 0 and (reason := cls.need_of_pairs(store)):
            raise InputError(f"This model {reason}, so it cannot train with `k=0`.")
        return settings

    @classmethod
    def need_of_pairs(cls, store: Store) -> str | None:
        """Why `k=0` cannot take the eigenpairs out of it, if so."""
        return None

    @classmethod
    def stand_in(cls, store: Store, settings: Mapping[str, Any]) -> str | None:
        """The model that trains on this store instead, if any."""
        return None

    @classmethod
    def footprint(cls, problem: Problem, settings: Any) -> Footprint:
        """What a fit holds beyond what a two-layer MLP with a filter does."""
        return Footprint()

    @property
    def noisy(self) -> bool:
        """Whether its output in training may differ from that in evaluation, as `consistency` penalises."""
        return not self.stacks or any(drop.rate for each in self.members for drop in dropouts(each).values())

    @property
    def kin(self) -> Hashable:
        """The same for the fits of this model that can be one stack."""
        shared = (getattr(self.settings, name, None) for name in ("normalize", *self.rigid))
        return tuple(shared) if self.stacks else id(self)

    def forward(self, features: Features) -> Tensor | Filtered:
        raise NotImplementedError

    def decide(self, own: Tensor) -> Tensor:
        """The logits that it predicts with, from those that `forward` led to: both (..., n, C)."""
        return own

    def held_out(self, val: Targets) -> tuple[Tensor, Tensor] | None:
        """If it fits anything to validation labels: its (1, C, m) logits on those nodes, and what they would
        be had each node had no part in that. Call `eval` first."""
        return None

    def penalty(self) -> Tensor | None:
        """(...): what to add to the loss of the training pass that has just run."""
        return None

    def response(self, values: np.ndarray) -> Response | None:
        """The learned filter at these eigenvalues, if the model has a single one."""
        return None

    @torch.no_grad()
    def predict(self) -> Tensor:
        """(n, C) logits. Call `eval` first."""
        return self.decide(logits(self.problem, [self(self.features)])[0])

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

    def groups(self) -> list[Group]:
        """Its parameters, with their rates and decays."""
        return [Group(self.parameters(), self.settings.lr, self.settings.weight_decay)]


def logits(problem: Problem, outputs: Sequence[Tensor | Filtered], rows: WantedRows | None = None) -> Tensor:
    """Finish the outputs of some calls to one model: (S, n, C) for all their fits, right at least on `rows`.

    Only the first output gets gradients.
    """
    filtered = [output for output in outputs if isinstance(output, Filtered)]
    if not filtered:
        return torch.cat([z.reshape(-1, *z.shape[-2:]) for z in outputs if isinstance(z, Tensor)])
    parts = []
    if terms := [output.spectral for output in filtered if output.spectral]:
        parts.append(spectral(problem.basis, terms, rows))
    if series := [output.polynomial for output in filtered if output.polynomial]:
        parts.append(polynomial(series))
    if biases := [torch.atleast_2d(output.bias) for output in filtered if output.bias is not None]:
        parts.append(torch.cat(biases)[:, None])
    return sum(parts[1:], parts[0])


def relative_logits(
    problem: Problem, outputs: Sequence[Tensor | Filtered], rows: WantedRows | None
) -> Tensor:
    """`logits`, up to a number for each node, which neither a softmax nor a vote can tell.

    A filter treats all classes alike, so it can filter each one's lead over the first: a column less.
    """
    filtered = [output for output in outputs if isinstance(output, Filtered)]
    if not (filtered and problem.placement.compiled and 1 < problem.classes <= FEW_CLASSES):
        return logits(problem, outputs, rows)
    return pad(logits(problem, [output.mapped(_leads) for output in filtered], rows), (1, 0))


def _leads(z: Tensor) -> Tensor:
    return z[..., 1:] - z[..., :1]
