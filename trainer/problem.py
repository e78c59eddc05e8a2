"""A store as models see it: features, Ã and U, each put on the device once and only if it is used."""

from collections.abc import Callable, Hashable
from functools import cached_property
from typing import Any, TypeVar

import scipy.sparse as sp
import torch

from storage.graph import Operator
from storage.store import Store
from trainer.bands import Band, bands
from trainer.features import filled, node_features, normalized
from trainer.filters.basis import Basis, Layout, place
from trainer.filters.sparse import Sparse
from trainer.layers import Features
from trainer.placement import Placement

SPARSE_BELOW = 0.25
"""The share of non-zeros under which a sparse product beats a dense one."""

T = TypeVar("T")


class Problem:
    """Shared by the fits of a run or a sweep. Models get no labels from it, only the number of classes."""

    def __init__(self, store: Store, placement: Placement, k: int, classes: int | None = None) -> None:
        """`k` is the most pairs per end that any model will ask for. `classes` defaults to the graph's."""
        self._made: dict[tuple[Hashable, ...], Any] = {}
        self.store, self.graph, self.placement, self.k = store, store.graph, placement, k
        self.classes = classes or self.graph.classes

    @property
    def features(self) -> Features:
        return self.normalized("none")

    def normalized(self, how: str) -> Features:
        return self.once(_features, how)

    def operator(self, name: Operator) -> Sparse:
        """Either operator, whichever the store's eigenpairs belong to."""
        return self.once(_operator, name)

    def once(self, make: Callable[..., T], *arguments: Hashable) -> T:
        """`make(problem, *arguments)`, kept for all the fits that ask for it."""
        if (key := (make, *arguments)) not in self._made:
            self._made[key] = make(self, *arguments)
        return self._made[key]

    @cached_property
    def layout(self) -> Layout:
        return Layout.of(self.store.spectrum, self.k)

    @cached_property
    def basis(self) -> Basis:
        return place(self.layout, self.placement)

    def bands(self, k: int | None) -> tuple[Band, ...]:
        return bands(self.store.spectrum, k or self.k, self.layout.top)


def _features(problem: Problem, how: str) -> Features:
    x, place = normalized(node_features(problem.store), how), problem.placement
    if filled(x) < SPARSE_BELOW:
        return Sparse.of(sp.csr_array(x).sorted_indices(), place)
    dense = x.toarray() if isinstance(x, sp.csr_array) else x
    return torch.as_tensor(dense, dtype=place.dtype, device=place.device)


def _operator(problem: Problem, name: Operator) -> Sparse:
    return Sparse.of(problem.graph.operator(name), problem.placement, symmetric=True)
