"""The signals of several passes through a model, as one stack for a filter."""

from collections.abc import Sequence

import torch
from torch import Tensor

from eigen_trainer.ops import kernels


def gathered(signals: Sequence[Tensor]) -> tuple[Tensor, int]:
    """(S, n, C) from signals that are (..., n, C), and how many of the S are the first one's.

    For a card they lie node by node, so that they are the columns of one matrix.
    """
    stacks = [each if each.dim() == 3 else each[None] for each in signals]
    if kernels.serves(stacks[0]):
        return torch.cat(stacks) if len(stacks) > 1 else stacks[0], len(stacks[0])
    return torch.cat([each.transpose(0, 1) for each in stacks], 1).transpose(0, 1), len(stacks[0])
