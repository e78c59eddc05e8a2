"""One epoch of several fits, sharing each pass over U and Ã."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from eigen_trainer.data.metrics import METRICS, Targets, disagreement, loss, uniform_loss
from eigen_trainer.data.problem import Problem
from eigen_trainer.fitting.fit import Epoch, Fit
from eigen_trainer.models.base import logits
from eigen_trainer.ops.filters.basis import WantedRows


class Batch:
    """Fits of one model and metric. They may differ in every other setting, and be at different epochs.

    The batch knows the training and validation labels only.
    """

    def __init__(self, problem: Problem, fits: Sequence[Fit]) -> None:
        self.problem, self.fits = problem, list(fits)
        # Fits with no filter to share take turns, so that each finds its activations still in the cache.
        groups = [self.fits] if fits[0].model.ends_in_filter else [[fit] for fit in fits]
        self._passes = [_Pass(problem, group) for group in groups]
        train, self._val = (_targets(problem, masks) for masks in _masks(problem, fits))
        models, streams = [fit.model for fit in fits], [fit.stream for fit in fits]
        self._decider = models[0].decider(models, streams, train, self._val)
        self._metric = METRICS[fits[0].settings.metric or problem.graph.metric]
        self._stopping = _EarlyStopping(fits, problem.placement.device)

    def step(self) -> Tensor:
        """Evaluate the present weights, then update them. Nothing here waits for the device.

        Returns a row for each fit, for `record`.
        """
        fits, results = self.fits, [each.run() for each in self._passes]
        train_loss, z = results[0] if len(results) == 1 else map(torch.cat, zip(*results, strict=True))
        z, labels = self._decider.run(self._val.logits(z)), self._val.labels
        with torch.no_grad():
            val_loss, val_score = loss(z.log_softmax(1), labels), self._metric(z, labels)
            epoch = (train_loss.double(), val_loss.double(), val_score)
            improved, goes_on = self._stopping.update(*epoch)
            for fit, flag in zip(fits, improved, strict=True):
                fit.keep_if(flag)
        for fit in fits:
            for optimizer in fit.optimizers:
                optimizer.step()
        return torch.stack([*epoch, improved.double(), goes_on.double()], dim=1)

    def record(self, steps: Sequence[Tensor]) -> None:
        """Bring the results of some steps to the host. Those after a fit's last epoch are ignored."""
        for rows in torch.stack(list(steps)).tolist():
            for fit, (*epoch, improved, goes_on) in zip(self.fits, rows, strict=True):
                if fit.status == "running":
                    fit.record(Epoch(*epoch), bool(improved), bool(goes_on))


class _Pass:
    """The evaluation after one update and the forward pass of the next use the same weights, so they are one
    pass with twice the columns. Without dropout they are the same columns."""

    def __init__(self, problem: Problem, fits: Sequence[Fit]) -> None:
        self._problem, self._fits = problem, fits
        train, val = _masks(problem, fits)
        self._twice = any(fit.model.noisy for fit in fits)
        self._train = _targets(problem, train)
        self._smoothing = self._weights([fit.settings.label_smoothing for fit in fits])
        self._consistency = self._weights([fit.settings.consistency for fit in fits])
        scored = np.concatenate([train, val]) if self._twice else train | val
        self._rows = WantedRows(scored) if self._consistency is None else None

    def run(self) -> tuple[Tensor, Tensor]:
        """Leaves the gradients in the models. Returns the training losses, and the logits to evaluate."""
        fits, count = self._fits, len(self._fits)
        # Training may update buffers such as running means, so it goes first: what is scored is what is kept.
        outputs = [fit.output(training=True) for fit in fits]
        penalties = [penalty for fit in fits if (penalty := fit.model.penalty()) is not None]
        if self._twice:
            outputs += [fit.output(training=False) for fit in fits]
        z = logits(self._problem, outputs, count, self._rows)
        clean = z.detach()[-count:]
        log_p, labels = self._train.log_probabilities(z[:count]), self._train.labels
        aim = train_loss = loss(log_p, labels)
        if self._smoothing is not None:
            aim = aim.lerp(uniform_loss(log_p, labels), self._smoothing)
        if self._consistency is not None:
            aim = aim + self._consistency * disagreement(z[:count], clean)
        # No fit's gradient depends on another's loss, so even a NaN stays where it is.
        sum(penalties, aim.sum()).backward()
        return train_loss.detach(), clean

    def _weights(self, values: list[float]) -> Tensor | None:
        """A term of the loss that no fit wants is not worked out."""
        place = self._problem.placement
        return torch.tensor(values, dtype=place.dtype, device=place.device) if any(values) else None


def _masks(problem: Problem, fits: Sequence[Fit]) -> tuple[np.ndarray, np.ndarray]:
    """The training and the validation nodes of each fit."""
    splits, chosen = problem.graph.splits, [fit.spec.split for fit in fits]
    assert splits is not None
    return splits.train[chosen], splits.val[chosen]


def _targets(problem: Problem, masks: np.ndarray) -> Targets:
    assert problem.graph.labels is not None
    return Targets.of(masks, problem.graph.labels, problem.placement.device)


class _EarlyStopping:
    """Each fit's best epoch and patience, on the device and updated in place, as a CUDA graph needs."""

    def __init__(self, fits: Sequence[Fit], device: torch.device) -> None:
        def column(values: list[Any], dtype: torch.dtype | None = None) -> Tensor:
            return torch.tensor(values, dtype=dtype, device=device)

        self._by_loss = column([fit.settings.select == "loss" for fit in fits])
        self._last = column([fit.settings.epochs for fit in fits])
        self._patience = column([fit.settings.patience for fit in fits])
        self._epoch = column([len(fit.history) for fit in fits])
        self._best_epoch = column([fit.best_epoch for fit in fits])
        self._best_loss = column([fit.best.val_loss for fit in fits], torch.float64)
        self._best_score = column([fit.best.val_score for fit in fits], torch.float64)
        self._running = column([True] * len(fits))

    def update(self, train_loss: Tensor, val_loss: Tensor, val_score: Tensor) -> tuple[Tensor, Tensor]:
        """Whether each fit has a new best epoch, and whether it goes on. The loss breaks ties in score."""
        self._running &= (train_loss + val_loss).isfinite()
        tied = self._by_loss | (val_score == self._best_score)
        improved = self._running & torch.where(tied, val_loss < self._best_loss, val_score > self._best_score)
        pairs = ((self._epoch, self._best_epoch), (val_loss, self._best_loss), (val_score, self._best_score))
        for present, best in pairs:
            torch.where(improved, present, best, out=best)
        self._running &= (self._epoch < self._last) & (self._epoch - self._best_epoch < self._patience)
        self._epoch += 1
        return improved, self._running
