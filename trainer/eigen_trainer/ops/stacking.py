"""Several fits as one module, whose weights and buffers have a leading axis of fits.

A layer is built for one fit, and its `forward` is written over `...`, so that it serves a stack too.
"""

import copy
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import ClassVar, Self

import torch
from torch import Tensor, nn


class Stackable(nn.Module):
    by_node: ClassVar[Mapping[str, int]] = {}
    """Its tensors that have a row for each node, with what that is for a node that it has never seen."""
    _members: Sequence[Self] = ()

    @property
    def members(self) -> Sequence[Self]:
        """Each fit's own module, for what is no tensor. A stack's other attributes are the first one's."""
        return self._members or (self,)

    def constant(self, name: str, value: Tensor) -> None:
        """Keep a tensor that follows from the settings, and so is no part of a checkpoint."""
        self.register_buffer(name, value, persistent=False)


def by_node(model: nn.Module) -> dict[str, int]:
    """Those of all its parts, by their names in its `state_dict`."""
    parts = ((path, part) for path, part in model.named_modules() if isinstance(part, Stackable))
    return {f"{path}.{name}".lstrip("."): x for path, part in parts for name, x in part.by_node.items()}


def stacked[M: nn.Module](modules: Sequence[M]) -> M:
    """The modules' own tensors become views of the stack's, so each stays up to date as the stack learns."""
    first, stack = modules[0], copy.copy(modules[0])
    for name in vars(first):
        if isinstance(getattr(type(first), name, None), cached_property):
            delattr(stack, name)
    vars(stack).update(
        _members=tuple(modules),
        _parameters={
            name: nn.Parameter(joined([each.get_parameter(name) for each in modules]))
            for name, _ in first.named_parameters(recurse=False)
        },
        _buffers={
            name: joined([each.get_buffer(name) for each in modules])
            for name, _ in first.named_buffers(recurse=False)
        },
        _modules={
            name: stacked([each.get_submodule(name) for each in modules])
            for name, _ in first.named_children()
        },
    )
    return stack


@torch.no_grad()
def joined(tensors: Sequence[Tensor]) -> Tensor:
    """Move tensors into one with a leading axis. Smaller ones are padded with zeros, at the end."""
    stack = tensors[0].new_zeros(len(tensors), *map(max, zip(*(each.shape for each in tensors), strict=True)))
    for place, each in zip(stack, tensors, strict=True):
        each.data = place[tuple(map(slice, each.shape))].copy_(each)
    return stack
