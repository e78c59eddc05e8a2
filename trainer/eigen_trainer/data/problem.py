"""A store as models see it: features, Ã and U, each put on the device once and only if it is used."""

import math
from collections.abc import Callable, Hashable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from eigen_storage.records.graph import Operator
from eigen_storage.store import Store
from eigen_trainer.data.bands import Band, bands
from eigen_trainer.data.features import FeatureMatrix, filled, node_features
from eigen_trainer.ops.filters.basis import Basis, StoredBasis
from eigen_trainer.ops.filters.mapped import Mapped
from eigen_trainer.ops.filters.resident import OnDevice
from eigen_trainer.ops.placement import Placement
from eigen_trainer.ops.sparse import Sparse

SPARSE_BELOW = 0.25
"""The share of non-zeros under which a sparse product beats a dense one."""


class Extent(NamedTuple):
    """The measures of a graph that a model is sized and scaled by."""

    nodes: int
    neighbours: float
    """The most of any node."""
    degree: float
    """The largest, in mean edge weights."""


class Problem:
    """Shared by the fits of a run or a sweep. Models get no labels from it, only the number of classes."""

    def __init__(self, store: Store, placement: Placement, k: int, classes: int | None = None) -> None:
        """`k` is the most pairs per end that any model will ask for. `classes` defaults to the graph's."""
        self._made: dict[tuple[Hashable, ...], Any] = {}
        self.store, self.graph, self.placement, self.k = store, store.graph, placement, k
        self.classes = classes or self.graph.classes

    @cached_property
    def x(self) -> FeatureMatrix:
        """The features on the host, as they are stored."""
        return node_features(self.store)

    @cached_property
    def entries(self) -> int:
        """How many numbers a copy of the features takes, with their places if it is sparse."""
        share = filled(self.x)
        return round(math.prod(self.x.shape) * (2 * share if share < SPARSE_BELOW else 1))

    @cached_property
    def extent(self) -> Extent:
        a = self.graph.adjacency
        degree = a.sum(axis=1, dtype=float).max() / a.data.mean(dtype=float) if a.nnz else 0.0
        return Extent(self.graph.nodes, np.diff(a.indptr).max(), degree)

    def operator(self, name: Operator) -> Sparse:
        """Either operator, whichever the store's eigenpairs belong to."""
        return self.once(_operator, name)

    def once[T](self, make: Callable[..., T], *arguments: Hashable) -> T:
        """`make(problem, *arguments)`, kept for all the fits that ask for it."""
        if (key := (make, *arguments)) not in self._made:
            self._made[key] = make(self, *arguments)
        return self._made[key]

    @cached_property
    def layout(self) -> StoredBasis:
        return StoredBasis.of(self.store.spectrum, self.k)

    @cached_property
    def basis(self) -> Basis:
        return Mapped(self.layout) if self.placement.compiled else OnDevice(self.layout, self.placement)

    def resolved(self, k: int | None) -> int:
        return self.k if k is None else k

    def bands(self, k: int | None) -> tuple[Band, ...]:
        return bands(self.store.spectrum, self.resolved(k), self.layout.top)

    def filter_bands(self, k: int | None) -> tuple[Band, ...]:
        """Those that a learned filter has its bins in."""
        return self.bands(k)


def _operator(problem: Problem, name: Operator) -> Sparse:
    return Sparse.of(problem.graph.operator(name), problem.placement, symmetric=True)
