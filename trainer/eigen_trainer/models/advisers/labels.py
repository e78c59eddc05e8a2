"""The adviser that reads the other nodes' training labels, and no features."""

from functools import cached_property

import torch
from torch import Tensor, nn

from eigen_trainer.data.evidence import TRAITS, channels_on, evidence
from eigen_trainer.data.problem import Problem
from eigen_trainer.models.advisers.base import Adviser
from eigen_trainer.models.base import Footprint, Informed
from eigen_trainer.ops.dropout import Dropout
from eigen_trainer.ops.layers import Features, Linear, affine
from eigen_trainer.ops.optimizers import Group

DECAYS = {"pairs": 150, "gate": 50, "rest": 2}
"""Gaussian priors on the weights, so each is divided by the number of labels."""


class LabelReader(Informed, Adviser):
    """From the channels e_b and the traits t:

        h = dropout(ReLU(t W + e W_pairs))        Z = head(h) + Σ_b (trust + h W_gate)_b e_b

    The sum treats all classes alike. W_pairs tells them apart, which takes many labels to learn.
    """

    def __init__(self, problem: Problem, width: int, dropout: float, k: int) -> None:
        super().__init__(problem)
        self._k, channels, hidden = k, channels_on(problem), width + 2 * problem.classes
        self.traits, self.head = Linear(TRAITS, hidden, 0.0), Linear(hidden, problem.classes, 0.0)
        self.pairs = nn.Parameter(torch.zeros(channels * problem.classes, hidden))
        self.gate, self.trust = (
            nn.Parameter(torch.zeros(hidden, channels)),
            nn.Parameter(torch.zeros(channels)),
        )
        self.dropout = Dropout(dropout)
        for each in self.head.parameters():
            nn.init.zeros_(each)

    @staticmethod
    def footprint(problem: Problem, width: int) -> Footprint:
        """The evidence is held alone, in its stack and by rows, and so counts as a weight does."""
        size, hidden = channels_on(problem) * problem.classes + TRAITS, width + 2 * problem.classes
        return Footprint(
            size * hidden + problem.graph.nodes * size * 2 // 5, problem.graph.nodes * (size + 3 * hidden)
        )

    def states(self, features: Features) -> Tensor:
        return self._evidence

    @cached_property
    def _evidence(self) -> Tensor:
        if not self._members:
            return evidence(self.problem, self._k, self.one_hot())
        own = [each._evidence for each in self.members]
        return torch.stack(own) if len(own) > 1 else own[0][None]

    def forward(self, states: Tensor) -> Tensor:
        channels, traits = states[..., :-TRAITS], states[..., -TRAITS:]
        h = self.dropout(self.traits(traits) + affine(channels, self.pairs), relu=True)
        weights = affine(h, self.gate, self.trust)
        return self.head(h) + (weights[..., None] * channels.unflatten(-1, (-1, self.problem.classes))).sum(
            -2
        )

    def groups(self, lr: float) -> list[Group]:
        rest = [self.trust, *self.traits.parameters(), *self.head.parameters()]
        weights = {"pairs": [self.pairs], "gate": [self.gate], "rest": rest}
        return [Group(weights[name], lr, decay / max(1, self.count)) for name, decay in DECAYS.items()]
