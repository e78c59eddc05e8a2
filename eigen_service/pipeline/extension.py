"""Starting a search from the pairs of an earlier, smaller spectrum of the same operator."""

from collections.abc import Iterator

import numpy as np
import scipy.sparse as sp

from eigen_service.linalg.layout import Stacked, stack_of
from eigen_service.linalg.workspace import Workspace
from eigen_service.reduction.components import Reduction
from eigen_storage.records.spectrum import End

STRIP = 256


def seed(workspace: Workspace, end: End, reduction: Reduction, span: slice) -> None:
    """Record an end's vectors in the workspace of one component, unless a stopped job has left more there."""
    stacks = [workspace.keep(vectors) for vectors in _within(end, reduction, span)]
    seeds = [(vectors, np.arange(vectors.columns)) for vectors in stacks]
    workspace.record(
        max(workspace.recall(), seeds, key=lambda kept: sum(len(columns) for _, columns in kept))
    )


def _within(end: End, reduction: Reduction, span: slice) -> Iterator[Stacked]:
    """The vectors that belong to a component, other than its leading one, in its reduced rows.

    Every vector lies either within one component or among the twins, so its length there is 1 or 0.
    """
    nodes, dtype = len(reduction.rows), end.vectors.dtype
    merge = sp.csr_array((reduction.scales.astype(dtype), (reduction.rows, np.arange(nodes))))[span]
    leading = reduction.leading[span].astype(dtype)
    for first in range(0, len(end.values), STRIP):
        vectors = merge @ end.vectors[:, first : first + STRIP]
        ours = np.einsum("ij,ij->j", vectors, vectors) - np.einsum("i,ij->j", leading, vectors) ** 2 > 0.5
        if ours.any():
            vectors = vectors if ours.all() else vectors.compress(ours, axis=1)
            yield Stacked(stack_of(vectors, dtype), vectors.shape[1])
