"""What a model is, and how several of them share one pass over the graph."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from trainer.filters.basis import Rows
from trainer.filters.polynomial import PolynomialTerm, polynomial
from trainer.filters.spectral import SpectralTerm, spectral
from trainer.layers import Features
from trainer.problem import Problem
from trainer.settings import Settings

COMMON_SPACE = {
    "lr": [0.001, 0.003, 0.005, 0.008, 0.01],
    "dropout": [0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8],
    "weight_decay": [1e-4, 5e-4, 1e-3, 5e-3, 1e-2, 5e-2, 1e-1],
    "hidden": [16, 32, 64],
}
"""The ranges that the PP-GNN paper searches for every model (A.4)."""


@dataclass(frozen=True, eq=False)
class Filtered:
    """Logits that are still to be filtered: the sum of the terms, of which there is at least one."""

    spectral: SpectralTerm | None = None
    polynomial: PolynomialTerm | None = None


class Model(nn.Module):
    """One fit's network. `forward` maps the features to (n, C) logits, or to a `Filtered` if it ends in a
    linear filter. The loop then applies the filters of all its fits in one pass; nothing else differs."""

    settings_type: ClassVar[type[Settings]] = Settings
    space: ClassVar[dict[str, Any]] = COMMON_SPACE
    """What `trainer sweep` searches, written as in a --space file."""

    def __init__(self, problem: Problem, settings: Settings) -> None:
        super().__init__()
        self.settings = settings

    def forward(self, features: Features) -> Tensor | Filtered:
        raise NotImplementedError

    def optimizers(self) -> list[torch.optim.Optimizer]:
        return [adam([(self.parameters(), self.settings.lr, self.settings.weight_decay)])]


def adam(groups: Iterable[tuple[Iterable[nn.Parameter], float, float]]) -> torch.optim.Optimizer:
    """Fused Adam over (parameters, rate, weight decay) groups."""
    listed: list[dict[str, Any]] = [
        {"params": list(parameters), "lr": float(lr), "weight_decay": decay}
        for parameters, lr, decay in groups
    ]
    device = listed[0]["params"][0].device
    if on_card := device.type == "cuda":
        for group in listed:  # a CUDA graph would freeze a plain number, and miss the rate's decay
            group["lr"] = torch.tensor(group["lr"], device=device)
    return torch.optim.Adam(listed, fused=True, capturable=on_card)


def logits(
    problem: Problem, outputs: Sequence[Tensor | Filtered], learners: int, rows: Rows | None = None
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
        parts.append(polynomial(problem.operator, series, learners))
    return sum(parts[1:], parts[0])
