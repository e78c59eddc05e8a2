"""What a run's trained models show when they are put to its graph again."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from eigen_storage.store import Store
from eigen_trainer.data.checks import supervision
from eigen_trainer.data.metrics import METRICS, Targets
from eigen_trainer.fitting.loop import on_device
from eigen_trainer.models.base import Filtered, Model, Response, logits
from eigen_trainer.models.ppgnn_plus import PPGNNPlus
from eigen_trainer.ops.placement import Placement
from eigen_trainer.runs.predict import model_logits
from eigen_trainer.runs.results import FitResult
from eigen_trainer.runs.run import prepare, run_in_memory
from eigen_trainer.runs.trained import Trained

log = logging.getLogger(__name__)

MOST_CLASSES = 40
"""Of a confusion matrix."""


@dataclass(frozen=True, eq=False)
class Filter:
    values: np.ndarray
    """(m,) ascending, across the spectrum."""
    best: Response
    others: list[np.ndarray]
    """The whole response of each other fit."""
    stored: np.ndarray
    """The store's eigenvalues, if they are those of the response's operator."""


@dataclass(frozen=True, eq=False)
class Scatter:
    points: np.ndarray
    """(m, 2)."""
    labels: np.ndarray
    """(m,)."""


@dataclass(frozen=True, eq=False)
class Confusion:
    classes: np.ndarray
    """(c,) the largest classes, in order of their numbers."""
    counts: np.ndarray
    """(c, c) by true and predicted class, summed over the fits' test nodes."""
    totals: np.ndarray
    """(c,) by true class, whatever was predicted."""


@dataclass(frozen=True, eq=False)
class AgainstK:
    ks: list[int]
    scores: np.ndarray
    """(len(ks), 2): the mean on validation and on test."""


class Findings:
    """Each method gives None if the model, or the data, has no such thing to show."""

    def __init__(self, trained: Trained, store: Store, placement: Placement) -> None:
        self._trained, self.name = trained, trained.result.model
        self._problem, _ = prepare(store, trained.config, placement)
        self._labels, self._splits = supervision(store)
        self._models = list(trained.models(self._problem))
        self.best_fit = trained.result.best_fit
        self._best = next(model for fit, model in self._models if fit is self.best_fit)

    def filter(self) -> Filter | None:
        if (first := self._best.response(np.zeros(1))) is None:
            return None
        spectrum = self._problem.store.spectrum
        stored = np.concatenate([end.values for end in spectrum.ends.values()])
        lowest, stored = (stored.min(), stored) if first.operator == spectrum.operator else (-1, stored[:0])
        # Points on both sides of each edge make its jump upright, and keep the narrowest bin in sight.
        values = np.r_[np.linspace(lowest, 1, 500), first.edges - 1e-9, first.edges + 1e-9]
        values = np.unique(values.clip(lowest, 1))
        if len(stored) == self._problem.graph.nodes:  # the gap between the ends then holds no eigenvalue
            values = values[np.isin(first.edges.searchsorted(values), first.edges.searchsorted(stored))]
        best, *others = (
            model.response(values)
            for model in (self._best, *(m for _, m in self._models if m is not self._best))
        )
        assert best is not None
        return Filter(values, best, [each.total for each in others if each], stored)

    def shares(self) -> dict[str, float] | None:
        """Each voter's, in the best fit."""
        best = self._best
        return (
            dict(zip(best.voters, best.shares.tolist(), strict=True)) if isinstance(best, PPGNNPlus) else None
        )

    def scatter(self, most: int) -> Scatter | None:
        """A t-SNE of the best fit's embeddings, for a seeded sample of the nodes that it did not train on."""
        from sklearn.manifold import TSNE

        unseen = np.flatnonzero((self._labels >= 0) & ~self._splits.train[self.best_fit.split])
        nodes = np.random.default_rng(0).permutation(unseen)[:most]
        with on_device(self._problem):
            x = self._best.embeddings().cpu().numpy()[nodes]
        if min(x.shape) < 2 or not np.isfinite(x).all() or not np.ptp(x, axis=0).any():
            return None
        tsne = TSNE(perplexity=min(30, len(x) / 4), max_iter=500, random_state=0)
        return Scatter(tsne.fit_transform(x), self._labels[nodes])

    def confusion(self) -> Confusion | None:
        from sklearn.metrics import confusion_matrix

        true, predicted = [], []
        for fit, model in self._models:
            tested = self._splits.test[fit.split] & (self._labels >= 0)
            true.append(self._labels[tested])
            predicted.append(model_logits(self._problem, model).argmax(1).numpy()[tested])
        totals = np.bincount(truth := np.concatenate(true), minlength=self._problem.classes)
        if not totals.any() or len(totals) < 2:
            return None
        classes = np.sort(np.argsort(-totals, kind="stable")[:MOST_CLASSES])
        counts = confusion_matrix(truth, np.concatenate(predicted), labels=classes)
        return Confusion(classes, counts, totals[classes])

    def retrained(self, ks: Sequence[int]) -> AgainstK | None:
        """The run again with each k, as in Figure 10 of the PP-GNN paper."""
        if not self._best.spectral:
            return None
        problem, config = self._problem, self._trained.config
        results = {} if config.per_split else {problem.k: self._trained.result}
        for k in set(ks) - results.keys():
            if k == 0 and (reason := self._best.need_of_pairs(problem.store)):
                log.info(f"{self.name} {reason}, so k=0 is left out.")
                continue
            again = prepare(problem.store, config.overridden({"k": k}), problem.placement)
            results[k] = run_in_memory(*again).result
        if not results:
            return None
        scores = [(results[k].val_mean, results[k].test_mean) for k in sorted(results)]
        return AgainstK(sorted(results), np.array(scores, float))

    def truncated(self) -> AgainstK | None:
        """The trained models with their bins cut back to fewer eigenpairs, which costs no training."""
        if not (self._best.spectral and self._best.ends_in_filter and self._problem.k):
            return None
        most = self._problem.layout.top
        ks = [0, *(2**power for power in range(most.bit_length()) if most / 128 <= 2**power < most), most]
        with on_device(self._problem), torch.no_grad():
            scores = np.array([self._scores(fit, self._cut_logits(model, ks)) for fit, model in self._models])
        return AgainstK(ks, np.ma.masked_invalid(scores).mean(0).filled(np.nan).T)

    def _cut_logits(self, model: Model, ks: Sequence[int]) -> Tensor:
        """(len(ks), n, C)."""
        problem, output = self._problem, model(model.features)
        assert isinstance(output, Filtered)
        assert output.spectral is not None
        outputs = []
        for k in ks:
            kept = torch.zeros_like(output.spectral.response)
            for band in problem.bands(k) if k else ():
                kept[band.columns.tolist()] = 1
            term = replace(output.spectral, response=kept * output.spectral.response)
            outputs.append(replace(output, spectral=term))
        return model.decide(logits(problem, outputs)).cpu()

    def _scores(self, fit: FitResult, z: Tensor) -> list[list[float]]:
        """Of each of S logits, on validation and on test: (2, S)."""
        metric, rows = METRICS[self._trained.result.metric], [fit.split] * len(z)
        roles = (
            Targets.of(masks[rows], self._labels, z.device) for masks in (self._splits.val, self._splits.test)
        )
        return [metric(targets.log_probabilities(z), targets.labels).tolist() for targets in roles]
