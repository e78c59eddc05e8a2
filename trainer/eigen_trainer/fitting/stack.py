"""Fits that are one module, and so take each step in the same few operations, however many they are."""

from collections.abc import Sequence
from contextlib import nullcontext

import numpy as np
import torch
from torch import Tensor

from eigen_trainer.data.metrics import Targets, disagreement, loss, uniform_loss
from eigen_trainer.data.problem import Problem
from eigen_trainer.fitting.fit import Fit
from eigen_trainer.models.base import Filtered, logits, relative_logits
from eigen_trainer.ops.filters.basis import WantedRows
from eigen_trainer.ops.optimizers import Optimizer
from eigen_trainer.ops.stacking import joined, stacked

FEW_PAIRS = 128
"""One fit's filter on so few is too quick to gain from a column less."""


class Stack:
    """Fits whose models are kin, or the one fit of a model that does not stack."""

    def __init__(self, problem: Problem, fits: Sequence[Fit], train: Targets, val: Targets) -> None:
        self._problem, self._fits, self._train, self._val = problem, fits, train, val
        models = [fit.model for fit in fits]
        self._model = model = stacked(models) if models[0].stacks else models[0]
        self._optimizer = Optimizer(model.groups(), [f.slots for f in fits], [f.schedule for f in fits])
        self._decider = model.decider(model, train, val)
        self._modules, self._kept = [vars(each) for each in model.modules()], []
        for name, weight in model.state_dict().items():
            best = joined([fit.best_weights[name] for fit in fits])
            self._kept.append((weight.view_as(best), best))
        self._twice = model.noisy
        self._finish = relative_logits if len(fits) > 1 or (model.settings.k or 0) > FEW_PAIRS else logits
        self._smoothing = self._column([fit.settings.label_smoothing for fit in fits])
        self._consistency = self._column([fit.settings.consistency for fit in fits])
        scored = masks_of(problem, fits)
        rows = np.concatenate(scored) if self._twice else np.logical_or(*scored)
        self._rows = WantedRows(rows) if self._consistency is None else None

    def __len__(self) -> int:
        return len(self._fits)

    def run(self) -> tuple[Tensor, Tensor]:
        """Leaves the gradients in the model. Returns the training losses, and the logits on validation.

        The evaluation after one update and the forward pass of the next use the same weights, so they share
        the filter, with twice the columns. Without dropout they are the same columns.
        """
        model, count = self._model, len(self)
        self._optimizer.zero_grad()
        with nullcontext() if model.stacks else self._fits[0].stream.active():
            # Training may update buffers such as running means, so it goes first: what is scored is kept.
            outputs, penalty = [self._forward(training=True)], model.penalty()
            if self._twice:
                with torch.no_grad():
                    outputs.append(self._forward(training=False))
        z = self._finish(self._problem, outputs, self._rows)
        noisy, clean = z[:count], z.detach()[-count:]
        log_p, labels = self._train.log_probabilities(noisy), self._train.labels
        aim = train_loss = loss(log_p, labels)
        if self._smoothing is not None:
            aim = aim.lerp(uniform_loss(log_p, labels), self._smoothing)
        if self._consistency is not None:
            aim = aim + self._consistency * disagreement(noisy, clean)
        # No fit's gradient depends on another's loss, so even a NaN stays where it is.
        (aim if penalty is None else aim + penalty).sum().backward()
        return train_loss.detach(), self._decider.run(self._val.logits(clean))

    def update(self, improved: Tensor) -> None:
        """Keep the weights of the fits that have improved, and then take a step."""
        if self._problem.placement.compiled:  # only there is it free to look at the flags
            for fit in np.flatnonzero(improved).tolist():
                torch._foreach_copy_(
                    [best[fit] for _, best in self._kept], [now[fit] for now, _ in self._kept]
                )
        else:
            for now, best in self._kept:
                torch.where(improved.view(-1, *[1] * (best.dim() - 1)), now, best, out=best)
        self._optimizer.step()

    def _forward(self, training: bool) -> Tensor | Filtered:
        """`Module.train` is slow beside a small fit's epoch, and our own layers only read the flag."""
        if self._model.stacks:
            for attributes in self._modules:
                attributes["training"] = training
        else:
            self._model.train(training)
        return self._model(self._model.features)

    def _column(self, values: list[float]) -> Tensor | None:
        """A term of the loss that no fit wants is not worked out."""
        place = self._problem.placement
        return torch.tensor(values, dtype=place.dtype, device=place.device) if any(values) else None


def masks_of(problem: Problem, fits: Sequence[Fit]) -> tuple[np.ndarray, np.ndarray]:
    """The training and the validation nodes of each fit."""
    splits, chosen = problem.graph.splits, [fit.spec.split for fit in fits]
    assert splits is not None
    return splits.train[chosen], splits.val[chosen]
