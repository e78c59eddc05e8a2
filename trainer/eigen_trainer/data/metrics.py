"""Losses and scores of many fits at once, computed on the device without waiting for it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

ROUNDING = 2e-4
"""Logits that should be equal differ by less than this share of their size, even where terms cancel."""
SMALLEST_SIZE = 1.0
"""Logits nearer to 0 still carry the rounding errors of larger terms."""


@dataclass(frozen=True, eq=False)
class Targets:
    """The nodes that each of S fits is scored on, padded to one length."""

    nodes: Tensor
    """(S, m)."""
    labels: Tensor
    """(S, m), and -1 for padding."""

    @classmethod
    def of(cls, masks: np.ndarray, labels: np.ndarray, device: torch.device) -> Targets:
        masks = masks & (labels >= 0)
        nodes = np.argsort(~masks, axis=1, kind="stable")[:, : max(1, masks.sum(axis=1).max())]
        known = np.where(np.take_along_axis(masks, nodes, axis=1), labels[nodes], -1)
        return cls(torch.as_tensor(nodes.copy(), device=device), torch.as_tensor(known, device=device))

    def __getitem__(self, fits: slice) -> Targets:
        return Targets(self.nodes[fits], self.labels[fits])

    def rows(self, x: Tensor) -> Tensor:
        """(S, n, w) → (S, m, w)."""
        return x.gather(1, self.nodes[..., None].expand(-1, -1, x.shape[2]))

    def logits(self, z: Tensor) -> Tensor:
        """(S, n, C) → (S, C, m). With classes in the middle, a softmax vectorises over nodes."""
        return z.mT.gather(2, self.nodes[:, None].expand(-1, z.shape[2], -1))

    def log_probabilities(self, z: Tensor) -> Tensor:
        return self.logits(z).log_softmax(1)


def loss(log_p: Tensor, labels: Tensor) -> Tensor:
    """Mean cross-entropy, (S,)."""
    each = torch.nn.functional.nll_loss(log_p, labels, ignore_index=-1, reduction="none")
    return each.sum(1) / (labels >= 0).sum(1)


def uniform_loss(log_p: Tensor, labels: Tensor) -> Tensor:
    """The same against all classes alike, which label smoothing mixes in."""
    return -log_p.mean(1).where(labels >= 0, 0).sum(1) / (labels >= 0).sum(1)


def disagreement(noisy: Tensor, clean: Tensor) -> Tensor:
    """Mean cross-entropy over all nodes against softmax(2 · clean), from (S, n, C) logits."""
    noisy, clean = noisy.mT.contiguous(), clean.mT.contiguous()
    return -((2 * clean).softmax(1) * noisy.log_softmax(1)).sum(1).mean(1)


def accuracy(z: Tensor, labels: Tensor) -> Tensor:
    """(S,), like each metric from logits (S, C, m)."""
    return (z.max(1).indices == labels).sum(1).double() / (labels >= 0).sum(1)


def macro_f1(z: Tensor, labels: Tensor) -> Tensor:
    """The mean F1 of the classes that are present or predicted, as in scikit-learn."""
    predicted, known = z.max(1).indices, labels >= 0

    def count(classes: Tensor, where: Tensor) -> Tensor:
        return z.new_zeros(z.shape[:2], dtype=torch.float64).scatter_add_(1, classes, where.double())

    sizes = count(predicted, known) + count(labels.clamp(min=0), known)
    return (2 * count(predicted, predicted == labels) / sizes).nanmean(1)


def roc_auc(z: Tensor, labels: Tensor) -> Tensor:
    """The chance that a node of class 1 outranks one of class 0, with ties counting half.

    Nodes that differ only by rounding are tied, since rounding errors follow the order of the nodes.
    """
    odds, known = z[:, 1] - z[:, 0], labels >= 0
    sizes = z.abs().amax(1).clamp(min=SMALLEST_SIZE)
    # A geometric mean, or one node with huge logits would tie all the others.
    typical = sizes.log().where(known, torch.nan).nanmean(1, keepdim=True).exp()
    slack = ROUNDING * (sizes + typical)
    negatives = odds.masked_fill(labels != 0, torch.inf).sort(1).values
    beaten = torch.searchsorted(negatives, odds - slack) + torch.searchsorted(
        negatives, odds + slack, right=True
    )
    return (beaten * (labels == 1)).sum(1).double() / (2 * (labels == 1).sum(1) * (labels == 0).sum(1))


METRICS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "accuracy": accuracy,
    "macro_f1": macro_f1,
    "roc_auc": roc_auc,
}
