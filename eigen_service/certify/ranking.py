"""Every known eigenvalue of a graph in one order, so that each end can take its share."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from eigen_service.linalg.pairs import Pairs
from eigen_service.reduction.twins import Twins
from eigen_service.solvers.dense import Exact
from eigen_storage.records.spectrum import Side


@dataclass(frozen=True, eq=False)
class Searched:
    """An iterative solver's pairs, with their values under Ã and their rows in the reduced matrix."""

    values: np.ndarray
    span: slice
    pairs: Pairs


Source = Exact | Twins | Searched


@dataclass(frozen=True, eq=False)
class Ranking:
    """Pair i of an end is pair `indices[i]` of `sources[owners[i]]`."""

    sources: Sequence[Source]
    owners: np.ndarray
    indices: np.ndarray
    values: np.ndarray

    @classmethod
    def of(cls, sources: Sequence[Source], side: Side) -> Ranking:
        """The bottom's order is the exact reverse of the top's, ties included, so where the two ends meet
        in an eigenspace they take different vectors of it."""
        values = np.concatenate([source.values for source in sources])
        counts = [len(source.values) for source in sources]
        owners = np.repeat(np.arange(len(sources)), counts)
        indices = np.arange(len(values)) - np.cumsum([0, *counts])[owners]
        order = np.argsort(-values, kind="stable")
        return cls(sources, owners, indices, values)[order if side == "top" else order[::-1]]

    def __getitem__(self, at: slice | np.ndarray) -> Ranking:
        return Ranking(self.sources, self.owners[at], self.indices[at], self.values[at])

    def __len__(self) -> int:
        return len(self.values)

    def groups(self) -> list[tuple[Source, np.ndarray, np.ndarray]]:
        """For each source that occurs: its places in this ranking, and its own indices for them."""
        places = [np.flatnonzero(self.owners == owner) for owner in np.unique(self.owners)]
        return [(self.sources[self.owners[at[0]]], at, self.indices[at]) for at in places]

    def without(self, taken: Ranking) -> Ranking:
        keep = np.ones(len(self), bool)
        for source, _, indices in taken.groups():
            if source in self.sources:
                keep &= (self.owners != self.sources.index(source)) | ~np.isin(self.indices, indices)
        return self[keep]
