"""The spectra of a collection in a few flat arrays, which a kernel can fill and a cache can keep."""

from typing import NamedTuple

import numpy as np

from eigen_storage.records.spectrum import SIDES, Certificate, End, Side, Sides, Spectrum, end_sizes

SOLVERS = ("block", "slepc", "arpack", "dense", "slicing")
"""Bit i of a graph's `solvers` stands for the i-th of these."""
FAILED, DENSE, SLICING = 0, 1 << SOLVERS.index("dense"), 1 << SOLVERS.index("slicing")


class Packed(NamedTuple):
    """Each graph has two ends, which are numbered 0 and 1, or 2·graph and 2·graph + 1 among all."""

    asked: np.ndarray
    """(2,) whether the end was asked for."""
    nodes: np.ndarray
    sizes: np.ndarray
    """(graphs, 2) pairs."""
    bounds: np.ndarray
    next_values: np.ndarray
    """(graphs, 2), with NaN for None."""
    pair_starts: np.ndarray
    """Where each end starts in `values` and `residuals`."""
    values: np.ndarray
    residuals: np.ndarray
    entry_starts: np.ndarray
    """Where each end's (n, size) matrix starts in `narrow`."""
    narrow: np.ndarray
    """All vectors, in float32."""
    is_wide: np.ndarray
    """(graphs, 2) whether the end's vectors are those in `wide`."""
    wide_starts: np.ndarray
    wide: np.ndarray
    """float64."""
    orthogonality: np.ndarray
    miss_probability: np.ndarray
    solvers: np.ndarray

    @classmethod
    def empty(cls, nodes: np.ndarray, k: int, sides: Sides, order: Sides) -> Packed:
        """Room for graphs of these sizes, with the ends in this order. `wide` is as long as `narrow`, but its
        pages take no memory until they are written."""
        count, counts = len(nodes), nodes.tolist()
        shares = {n: [end_sizes(n, k, sides).get(side, 0) for side in order] for n in set(counts)}
        sizes = np.array([shares[n] for n in counts], np.int64).reshape(count, 2)
        pairs, entries = starts_of(sizes), starts_of(sizes * nodes[:, None])
        return cls(
            asked=np.array([side in sides for side in order]),
            nodes=nodes,
            sizes=sizes,
            bounds=np.zeros((count, 2)),
            next_values=np.full((count, 2), np.nan),
            pair_starts=pairs,
            values=np.zeros(pairs[-1]),
            residuals=np.zeros(pairs[-1]),
            entry_starts=entries,
            narrow=np.zeros(entries[-1], np.float32),
            is_wide=np.zeros((count, 2), bool),
            wide_starts=entries,
            wide=np.empty(entries[-1]),
            orthogonality=np.zeros(count),
            miss_probability=np.zeros(count),
            solvers=np.zeros(count, np.int64),
        )

    def put(self, graph: int, spectrum: Spectrum, order: Sides) -> None:
        for side, end in spectrum.ends.items():
            at = graph, order.index(side)
            self.bounds[at], self.is_wide[at] = end.bound, end.vectors.dtype == np.float64
            self.next_values[at] = np.nan if end.next_value is None else end.next_value
            pairs = self._pairs(*at)
            self.values[pairs], self.residuals[pairs] = end.values, end.residuals
            self._vectors(*at)[:] = end.vectors[:, :]
        self.orthogonality[graph] = spectrum.certificate.orthogonality
        self.miss_probability[graph] = spectrum.certificate.miss_probability
        self.solvers[graph] = sum(1 << SOLVERS.index(name) for name in spectrum.solvers)

    def trimmed(self) -> Packed:
        """Without the parts of `wide` that no end uses."""
        parts = [self._vectors(*at).ravel() for at in np.argwhere(self.is_wide).tolist()]
        starts = starts_of(self.is_wide * self.sizes * self.nodes[:, None])
        return self._replace(wide_starts=starts, wide=np.concatenate([np.empty(0), *parts]))

    def ends(self, graph: int, order: Sides) -> dict[Side, End]:
        """Views of the ends that were asked for."""
        return {side: self._end(graph, order.index(side)) for side in SIDES if self.asked[order.index(side)]}

    def certificate(self, graph: int) -> Certificate:
        return Certificate(float(self.orthogonality[graph]), float(self.miss_probability[graph]))

    def solver_names(self, graph: int) -> tuple[str, ...]:
        bits = int(self.solvers[graph])
        return tuple(name for bit, name in enumerate(SOLVERS) if bits >> bit & 1)

    def _end(self, graph: int, end: int) -> End:
        pairs, following = self._pairs(graph, end), float(self.next_values[graph, end])
        bound, next_value = float(self.bounds[graph, end]), None if np.isnan(following) else following
        return End(self.values[pairs], self._vectors(graph, end), self.residuals[pairs], bound, next_value)

    def _pairs(self, graph: int, end: int) -> slice:
        return slice(self.pair_starts[2 * graph + end], self.pair_starts[2 * graph + end + 1])

    def _vectors(self, graph: int, end: int) -> np.ndarray:
        wide, at = self.is_wide[graph, end], 2 * graph + end
        starts, entries = (self.wide_starts, self.wide) if wide else (self.entry_starts, self.narrow)
        return entries[starts[at] : starts[at + 1]].reshape(self.nodes[graph], self.sizes[graph, end])


def starts_of(lengths: np.ndarray) -> np.ndarray:
    """Where parts of these lengths start when they lie end to end, followed by their sum."""
    starts = np.zeros(lengths.size + 1, np.int64)
    lengths.cumsum(out=starts[1:])
    return starts
