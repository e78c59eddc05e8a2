"""A graph with other nodes or edges than a model was trained on, as that model must see it."""

import logging
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from eigen_storage.store import Store
from eigen_trainer.data.bands import Band
from eigen_trainer.data.landmarks import Landmarks, node_keys, row_hashes
from eigen_trainer.data.problem import Problem
from eigen_trainer.ops.placement import Placement

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class CarriedBand(Band):
    """Eigenvalues in the range of a band of another graph, whose bins they fall into."""

    trained: Band

    def bins(self, count: int) -> np.ndarray:
        intervals = self.intervals(count)
        numbers, edges = [number for number, _, _ in intervals], [low for _, low, _ in intervals[1:]]
        return np.array(numbers, int)[np.searchsorted(edges, self.values)]

    def intervals(self, count: int) -> list[tuple[int, float, float]]:
        return self.trained.intervals(count)


class Grown(Problem):
    def __init__(self, store: Store, placement: Placement, k: int, classes: int, then: Landmarks) -> None:
        """A larger graph has more eigenvalues in the same range, so all the store's pairs may be used."""
        super().__init__(store, placement, k and max(k, store.spectrum.k), classes)
        self._then, self.extent = then, then.measures

    def filter_bands(self, k: int | None) -> tuple[Band, ...]:
        """The filter stays the same function of the eigenvalue, and its outermost bins go on outwards."""
        held, carried = self.bands(self.k), []
        columns, values = (
            np.concatenate([getattr(band, name) for band in held]) for name in ("columns", "values")
        )
        ends = self.store.spectrum.ends.values()
        for band, end, sign in zip(self._then.bands(self.resolved(k)), ends, (1, -1), strict=True):
            inner = min(sign * limit for limit in band.limits) - end.bound if len(band) else np.inf
            inside = np.flatnonzero(sign * values >= inner)
            inside = inside[np.argsort(-sign * values[inside], kind="stable")]
            gaps = np.flatnonzero(np.diff(values[inside], prepend=np.inf, append=-np.inf))
            carried.append(CarriedBand(columns[inside], values[inside], gaps, band.limits, band))
            if len(values) < self.graph.nodes and sign * (end.next_value or 0) >= inner:
                log.info(
                    f"The filter was trained up to the eigenvalue {sign * inner:.3f}, and the store ends at "
                    f"{end.values[-1]:.3f}. With a larger k it would cover all of that."
                )
        return tuple(carried)

    @cached_property
    def places(self) -> np.ndarray:
        """Where each node of the graph that was trained on is now, or -1."""
        return self._located(self._then.keys)

    def has_the_same_ids(self) -> bool:
        """Whether most of the edges between nodes that are still there are there too."""
        ends = self._located(self._then.edges)
        ends = ends[(ends >= 0).all(axis=1)]
        if not len(ends):
            return not len(self._then.edges) and bool((self.places >= 0).any())
        return bool(np.mean(self.graph.adjacency[ends[:, 0], ends[:, 1]] != 0) > 0.5)

    def has_moved_columns(self) -> bool:
        """Whether most nodes that are still there have the features that they had, in another order."""
        nodes = self._located(self._then.rows[:, 0])
        same, alike = (row_hashes(self.graph, nodes[nodes >= 0]) == self._then.rows[nodes >= 0, 1:]).T
        return bool(len(same) and alike.mean() > 0.9 and same.mean() < 0.5 and self.has_the_same_ids())

    def _located(self, keys: np.ndarray) -> np.ndarray:
        order = (present := node_keys(self.graph)).argsort()
        found = order[present.searchsorted(keys, sorter=order) % len(order)]
        return np.where(present[found] == keys, found, -1)
