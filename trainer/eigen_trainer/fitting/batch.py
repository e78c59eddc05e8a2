"""One epoch of several fits: their stacks' steps, their scores, and when each stops."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import Any

import torch
from torch import Tensor

from eigen_trainer.data.metrics import METRICS, Targets, loss
from eigen_trainer.data.problem import Problem
from eigen_trainer.fitting.fit import Epoch, Fit
from eigen_trainer.fitting.memory import stack_height
from eigen_trainer.fitting.stack import Stack, masks_of


class Batch:
    """Fits of one model and metric. They may differ in every other setting, and be at different epochs.

    The batch knows the training and validation labels only.
    """

    def __init__(self, problem: Problem, fits: Sequence[Fit]) -> None:
        families: dict[Hashable, list[Fit]] = defaultdict(list)
        for fit in fits:
            families[fit.model.kin].append(fit)
        self.fits = [fit for family in families.values() for fit in family]
        labels, device = problem.graph.labels, problem.placement.device
        assert labels is not None
        train, self._val = (Targets.of(masks, labels, device) for masks in masks_of(problem, self.fits))
        self._stacks, first = list[Stack](), 0
        for family in families.values():
            height = stack_height(problem, [fit.spec for fit in family])
            for members in (family[at : at + height] for at in range(0, len(family), height)):
                span = slice(first, first := first + len(members))
                self._stacks.append(Stack(problem, members, train[span], self._val[span]))
        self._metric = METRICS[fits[0].settings.metric or problem.graph.metric]
        self._stopping = _EarlyStopping(self.fits, device)

    def step(self) -> Tensor:
        """Evaluate the present weights, then update them. Nothing here waits for the device.

        Returns a row for each fit, for `record`.
        """
        results = [stack.run() for stack in self._stacks]
        train_loss, z = results[0] if len(results) == 1 else map(torch.cat, zip(*results, strict=True))
        with torch.no_grad():
            labels = self._val.labels
            val_loss, val_score = loss(z.log_softmax(1), labels), self._metric(z, labels)
            epoch = (train_loss.double(), val_loss.double(), val_score)
            improved, goes_on = self._stopping.update(*epoch)
            for stack, flags in zip(self._stacks, improved.split(list(map(len, self._stacks))), strict=True):
                stack.update(flags)
        return torch.stack([*epoch, improved, goes_on], dim=1)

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
