"""SuperGAT (Kim and Oh, 2021): two attention layers, whose scores also learn to tell edges from other pairs.

Attention takes the place of edge weights. The first layer's heads are joined, and the second's averaged.
"""

from collections.abc import Callable
from typing import Any, Literal

import torch
from torch import Tensor, nn

from eigen_storage.system.libraries import pyg_layers
from eigen_trainer.config.settings import BaselineSettings, Depth, NonNegative
from eigen_trainer.data.problem import Problem
from eigen_trainer.models.base import COMMON_SPACE, Footprint, Model
from eigen_trainer.models.baselines.feeding import Operand, edge_list
from eigen_trainer.ops.dropout import Dropout
from eigen_trainer.ops.layers import Features, dropped

EDGE_SHARE = 0.8
"""Of the edges, which each step uses as positive examples."""
NEGATIVES = 0.5
"""Pairs drawn for each positive example."""


class SuperGATSettings(BaselineSettings):
    heads: Depth = 8
    attention: Literal["mx", "sd"] = "mx"
    attention_loss: NonNegative = 4.0

    @property
    def head_size(self) -> int:
        """The heads share `hidden` between them."""
        return -(-self.hidden // self.heads)


class _RepeatableRows(torch.overrides.TorchFunctionMode):
    """The layer takes `x[rows]`, whose gradient is summed in any order. That of `index_select` repeats."""

    def __torch_function__(self, function: Callable, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function is Tensor.__getitem__ and args[0].requires_grad and isinstance(args[1], Tensor):
            return args[0].index_select(0, args[1])
        return function(*args, **(kwargs or {}))


class SuperGAT(Model):
    settings: SuperGATSettings
    settings_type = SuperGATSettings
    space = COMMON_SPACE | {
        "attention": ["mx", "sd"],
        "attention_loss": {"low": 1e-3, "high": 100.0, "log": True},
    }
    replayable = False

    def __init__(self, problem: Problem, settings: SuperGATSettings) -> None:
        super().__init__(problem, settings)
        s = settings

        def layer(inputs: int, outputs: int, concat: bool) -> Any:
            return pyg_layers().SuperGATConv(
                inputs,
                outputs,
                s.heads,
                concat,
                dropout=s.dropout,
                add_self_loops=False,  # the operator has them
                attention_type=s.attention.upper(),
                edge_sample_ratio=EDGE_SHARE,
            )

        self.first = layer(problem.x.shape[1], s.head_size, concat=True)
        self.second = layer(s.heads * s.head_size, problem.classes, concat=False)
        self.dropout = Dropout(s.dropout)

    @classmethod
    def footprint(cls, problem: Problem, settings: SuperGATSettings) -> Footprint:
        """Both ends of every edge and of every example are copied, for each head of each layer."""
        s, (nodes, inputs) = settings, problem.x.shape
        scores, sizes = s.heads * (2 * problem.graph.edges + nodes), (s.head_size, problem.classes)
        weights = s.heads * s.head_size * (inputs + s.heads * problem.classes)
        # The layers keep their last scores between steps, which comes to half a weight for each.
        return Footprint(weights + scores // 2, scores * (5 * sum(sizes) + 3 * max(sizes) + 24))

    def forward(self, features: Features) -> Tensor:
        h = nn.functional.elu(self._attend(self.first, features))
        return self._attend(self.second, h)

    def penalty(self) -> Tensor:
        losses = self.first.get_attention_loss() + self.second.get_attention_loss()
        return self.settings.attention_loss * losses

    def _attend(self, layer: nn.Module, x: Features) -> Tensor:
        edges, _ = self.problem.once(edge_list, "gcn")
        x = dropped(x, self.dropout)
        with _RepeatableRows():
            return layer(Operand(x), edges, self._non_edges(edges) if self.training else None)

    def _non_edges(self, edges: Tensor) -> Tensor:
        """Random pairs, less those that are edges. PyG would draw them from Python's unseeded generator."""
        nodes, count = self.problem.graph.nodes, int(NEGATIVES * EDGE_SHARE * edges.shape[1])
        pairs = torch.randint(nodes, (2, count), device=edges.device)
        taken, drawn = (each[1] * nodes + each[0] for each in (edges, pairs))
        return pairs[:, taken[torch.searchsorted(taken, drawn)] != drawn]  # the last loop is the last pair
