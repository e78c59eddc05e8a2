"""One epoch of several fits, sharing each pass over U and Ã."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from trainer.filters.basis import Rows
from trainer.fitting.fit import Epoch, Fit
from trainer.metrics import METRICS, Targets, loss
from trainer.models.base import logits
from trainer.problem import Problem


class Batch:
    """Fits of one model and metric. They may differ in every other setting, and be at different epochs.

    The batch knows the training and validation labels only.
    """

    def __init__(self, problem: Problem, fits: Sequence[Fit]) -> None:
        self.problem, self.fits = problem, list(fits)
        graph, device = problem.graph, problem.placement.device
        assert graph.splits is not None
        assert graph.labels is not None
        splits = [fit.spec.split for fit in fits]
        train, val = graph.splits.train[splits], graph.splits.val[splits]
        self._rows = Rows(np.concatenate([train, val]))
        self._train, self._val = (Targets.of(masks, graph.labels, device) for masks in (train, val))
        self._metric = METRICS[fits[0].settings.metric or graph.metric]
        self._stopping = _EarlyStopping(fits, device)

    def step(self) -> Tensor:
        """Evaluate the present weights, then update them. Nothing here waits for the device.

        The evaluation after one update and the forward pass of the next use the same weights, so they are
        one pass with twice the columns. Returns a row for each fit, for `record`.
        """
        fits, count = self.fits, len(self.fits)
        # Training may update buffers such as running means, so it goes first: what is scored is what is kept.
        trained = [fit.output(training=True) for fit in fits]
        evaluated = [fit.output(training=False) for fit in fits]
        z = logits(self.problem, trained + evaluated, count, self._rows)
        train_loss = loss(self._train.log_probabilities(z[:count]), self._train.labels)
        with torch.no_grad():
            log_p = self._val.log_probabilities(z[count:])
            val_loss, val_score = loss(log_p, self._val.labels), self._metric(log_p, self._val.labels)
            epoch = (train_loss.double(), val_loss.double(), val_score)
            improved, goes_on = self._stopping.update(*epoch)
            for fit, flag in zip(fits, improved, strict=True):
                fit.keep_if(flag)
        # No fit's gradient depends on another's loss, so even a NaN stays where it is.
        train_loss.sum().backward()
        for fit in fits:
            for optimizer in fit.optimizers:
                optimizer.step()
                optimizer.zero_grad()
        return torch.stack([*epoch, improved.double(), goes_on.double()], dim=1)

    def record(self, steps: Sequence[Tensor]) -> None:
        """Bring the results of some steps to the host. Those after a fit's last epoch are ignored."""
        for rows in torch.stack(list(steps)).tolist():
            for fit, (*epoch, improved, goes_on) in zip(self.fits, rows, strict=True):
                if fit.status == "running":
                    fit.record(Epoch(*epoch), bool(improved), bool(goes_on))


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
