"""PyG's layers in their fastest form: on sparse features, and with Ã normalised once and multiplied by our
kernels. The layers keep their own weights, starting points and arithmetic.

Models import torch_geometric when they are built, since that takes seconds.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from eigen_storage.records.graph import Operator
from eigen_trainer.data.problem import Problem
from eigen_trainer.ops.dropout import Dropout
from eigen_trainer.ops.layers import Features, affine, dropped
from eigen_trainer.ops.sparse import Sparse


@dataclass(frozen=True, eq=False)
class Operand:
    """A layer's input, with as much of a tensor's interface as layers use before their first linear map."""

    x: Features
    pending: tuple[Sparse, ...] = ()
    """Products that wait until that map has made x narrow: (ÃX)W = Ã(XW)."""
    dropout: Dropout | None = None
    """What stands in for the layer's own."""

    def size(self, axis: int) -> int:
        return self.x.shape[axis]

    def unsqueeze(self, axis: int) -> Operand:
        """`@` broadcasts anyway."""
        return self

    def __matmul__(self, weight: Tensor) -> Tensor:
        """`weight` is (inputs, outputs), or a stack of those."""
        out = affine(self.x, weight)
        for operator in self.pending:
            out = operator.times(out)
        return out

    @classmethod
    def __torch_function__(cls, function: Callable, types: Any, args: Any, kwargs: Any = None) -> Any:
        own, *rest = args
        if function is functional.dropout and own.dropout and not own.pending:
            return replace(own, x=dropped(own.x, own.dropout))
        if function is functional.linear and rest[1] is None:
            return own @ rest[0].T
        return NotImplemented


def fed(layer: nn.Module) -> nn.Module:
    """A layer that sums its neighbours, made to take a normalised `Sparse` in place of `edge_index`."""
    layer.propagate = _propagate  # type: ignore[assignment]
    return layer


def _propagate(operator: Sparse, x: Tensor | Operand, edge_weight: None) -> Tensor | Operand:
    if isinstance(x, Operand):
        return replace(x, pending=(*x.pending, operator))
    return operator.times(x)


def edge_list(problem: Problem, name: Operator) -> tuple[Tensor, Tensor]:
    """An operator as `edge_index` and `edge_weight`, in order, for layers that weigh each edge."""
    entries, place = problem.graph.operator(name).sorted_indices().tocoo(), problem.placement
    index = torch.as_tensor(np.stack([entries.col, entries.row]), dtype=torch.long, device=place.device)
    return index, torch.as_tensor(entries.data, dtype=place.dtype, device=place.device)
