"""What stands in for a store on disk: a graph in memory, and a store with other splits."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, cast

import numpy as np

from eigen_storage.errors import InputError
from eigen_storage.records.graph import Graph
from eigen_storage.records.spectrum import SIDES, End, Spectrum
from eigen_storage.records.splits import class_balanced
from eigen_storage.store import MappedVectors, Store, open_store
from eigen_storage.store.chunks import Grid
from eigen_trainer.data.checks import labels_of
from eigen_trainer.data.features import stored_features

PAIRS_CHECKED = 8
"""At each end. One tells most graphs apart, and checking all would cost as much as many epochs."""


class View(Store):
    """A store whose graph and spectrum are given, not read. It serves for training only."""

    split_protocol: str
    _of: Store | None

    def __init__(self, graph: Graph, spectrum: Spectrum, split_protocol: str, of: Store | None) -> None:
        path = of.path if of else "the graph in memory"
        vars(self).update(graph=graph, spectrum=spectrum, split_protocol=split_protocol, path=path, _of=of)

    @property
    def address(self) -> str:
        """Empty if there is nothing on disk to open again."""
        return self._of.address if self._of else ""

    @property
    def fingerprint(self) -> str:
        return (self._of or self.graph).fingerprint


def split_protocol_of(store: Store) -> str:
    return store.split_protocol if isinstance(store, View) else "published"


def with_splits(store: Store, split_protocol: str) -> Store:
    """The store as it is under a protocol. Balanced splits follow from the labels alone."""
    if split_protocol == split_protocol_of(store):
        return store
    assert split_protocol == "balanced"
    graph = replace(store.graph, splits=class_balanced(labels_of(store)))
    return View(graph, store.spectrum, split_protocol, store)


def with_stored_vectors(store: Store) -> Store:
    """A store without features as release 0.1.0 trained on it, for the checkpoints that it wrote."""
    graph = replace(store.graph, features=stored_features(store))
    return View(graph, store.spectrum, split_protocol_of(store), store)


def leading_pairs(store: Store, k: int) -> Spectrum:
    """Its spectrum with at most k pairs per end, and vectors that act as arrays."""
    ends: dict[str, Any] = {}
    for side, end in store.spectrum.ends.items():
        size, u = min(k, len(end.values)), cast(MappedVectors | _Tiled, end.vectors)
        vectors = u.array[:, :size] if isinstance(u, _Tiled) else u.leading(size, u.dtype)
        ends[side] = End.of(end.known_values, vectors, end.residuals[:size], end.bound)
    return replace(store.spectrum, k=min(k, store.spectrum.k), **ends)


def as_store(data: Any, spectrum: Spectrum | None) -> Store:
    """A store, its path or its URL; or whatever `as_graph` takes, with its spectrum."""
    if isinstance(data, Store | str | Path):
        if spectrum is not None:
            raise InputError("A store holds its own spectrum. Pass the store alone.")
        return data if isinstance(data, Store) else open_store(data)

    from eigen_storage.readers import as_graph

    graph = as_graph(data)
    if not isinstance(spectrum, Spectrum):
        raise InputError(
            "A graph in memory needs its spectrum: fit(data, eigen_service.eigenpairs(data, k))."
        )
    if tuple(spectrum.ends) != SIDES:
        raise InputError("The spectrum has a single end. Compute both.")
    ends: dict[str, Any] = {side: replace(end, vectors=_Tiled.of(end)) for side, end in spectrum.ends.items()}
    spectrum = replace(spectrum, **ends)
    _check_belongs(graph, spectrum)
    return View(graph, spectrum, "published", None)


def _check_belongs(graph: Graph, spectrum: Spectrum) -> None:
    operator = graph.operator(spectrum.operator)
    for end in spectrum.ends.values():
        u, values = end.vectors[:, :PAIRS_CHECKED], end.values[:PAIRS_CHECKED]
        allowed = 2 * end.bound + 4 * np.finfo(u.dtype).eps
        if len(u) != graph.nodes or (np.linalg.norm(operator @ u - u * values, axis=0) > allowed).any():
            raise InputError("The spectrum is that of other nodes or edges. Compute it from this graph.")


@dataclass(frozen=True, eq=False)
class _Tiled:
    """Vectors in memory, cut as a store's files are, so that both give the same sums to the last bit."""

    array: np.ndarray

    @classmethod
    def of(cls, end: End) -> _Tiled:
        return cls(np.ascontiguousarray(end.vectors[:, :]))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.array.shape

    @property
    def dtype(self) -> np.dtype:
        return self.array.dtype

    def __getitem__(self, tile: tuple[slice, slice], /) -> np.ndarray:
        return self.array[tile]

    def tiles(self, columns: int) -> Iterator[tuple[slice, slice, np.ndarray]]:
        region = (slice(0, self.shape[0]), slice(0, min(columns, self.shape[1])))
        for _, (down, across), _ in Grid.for_vectors(self.shape).cover(region):
            yield down, across, self.array[down, across]
