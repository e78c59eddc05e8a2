"""The label voter of `ppgnn-plus` by itself, which is how a graph without features trains.

A node among unlabelled ones then has little to go by. So each node outside the training set leans towards
its neighbours that are outside it too, as far as the training labels are alike along edges:

    p_i ← p_i + h Σ_j (D⁻¹A)_ij (p_j − p_i)
"""

from functools import cached_property
from typing import Any, ClassVar

from torch import Tensor

from eigen_storage.store import Store
from eigen_trainer.config.settings import Count, Epochs, FeaturelessSettings
from eigen_trainer.data.problem import Problem
from eigen_trainer.data.scaling import neighbour_means
from eigen_trainer.models.advisers.labels import LabelReader
from eigen_trainer.models.base import Footprint, Model
from eigen_trainer.ops.layers import Features
from eigen_trainer.ops.optimizers import Group

MANY_NODES = 50_000
"""So many have labels enough to need less noise."""
TINY = 1e-30


class LabelSettings(FeaturelessSettings):
    patience: Epochs = 50
    labels: Count = 24


class LabelVoter(Model):
    settings: LabelSettings
    settings_type = LabelSettings
    space: ClassVar[dict[str, Any]] = {
        "dropout": [0.2, 0.5, 0.7],
        "lr": {"low": 0.005, "high": 0.05, "log": True},
        "label_smoothing": [0.0, 0.05, 0.1],
        "k": [64, 1024],
    }
    spectral = stacks = True
    reads_features, rigid = False, ("labels",)

    def __init__(self, problem: Problem, settings: LabelSettings) -> None:
        super().__init__(problem, settings)
        self.voter = LabelReader(problem, settings.labels, settings.dropout, problem.resolved(settings.k))

    @classmethod
    def completed(cls, store: Store, settings: LabelSettings) -> LabelSettings:
        lighter = {"dropout": 0.2, "label_smoothing": 0.0} if store.graph.nodes > MANY_NODES else {}
        return settings.model_copy(
            update={k: x for k, x in lighter.items() if k not in settings.model_fields_set}
        )

    @classmethod
    def footprint(cls, problem: Problem, settings: LabelSettings) -> Footprint:
        return LabelReader.footprint(problem, settings.labels)

    def forward(self, features: Features) -> Tensor:
        p, (outside, homophily) = self.voter(self.voter.states(features)).softmax(-1), self._leaning
        means = self.problem.once(neighbour_means)
        pull = means.times(p * outside) - means.times(outside) * p
        return p.addcmul(homophily * outside, pull).clamp(min=TINY).log()

    @cached_property
    def _leaning(self) -> tuple[Tensor, Tensor]:
        """(..., n, 1): 1 outside the training set. (..., 1, 1): h, its labels' assortativity, from 0."""
        y = self.voter.one_hot()
        pairs = y.mT @ self.problem.once(neighbour_means).times(y)
        pairs = pairs / pairs.sum((-2, -1), keepdim=True).clamp(min=TINY)
        alike, chance = pairs.diagonal(0, -2, -1).sum(-1), (pairs.sum(-1) * pairs.sum(-2)).sum(-1)
        homophily = ((alike - chance) / (1 - chance).clamp(min=1e-6)).clamp(0, 1)
        return 1 - y.sum(-1, keepdim=True), homophily[..., None, None]

    def groups(self) -> list[Group]:
        return self.voter.groups(self.settings.lr)
