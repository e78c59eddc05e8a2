"""What a checkpoint keeps of its graph, so that its model can serve one with other nodes or edges."""

import re
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
import xxhash

from eigen_storage.records.graph import Graph
from eigen_storage.records.spectrum import Certificate, End, Spectrum
from eigen_trainer.data.bands import Band, bands
from eigen_trainer.data.problem import Extent, Problem

SAMPLE = 256
"""Edges, and nodes, by which two graphs are seen to mean the same by an id."""


@dataclass(frozen=True, eq=False)
class Landmarks:
    """Nodes stand here by their keys, which are their ids or hashes of those."""

    keys: np.ndarray
    """(n,), or empty for a model that learns nothing of single nodes."""
    edges: np.ndarray
    """(m, 2), a sample."""
    rows: np.ndarray
    """(m, 3), a sample of nodes: the key, a hash of its features, and one that ignores their order."""
    extent: np.ndarray
    top: np.ndarray
    """The eigenvalues, with the first past the cut, and then their bound."""
    bottom: np.ndarray

    @classmethod
    def of(cls, problem: Problem, with_keys: bool) -> Landmarks:
        graph, random = problem.graph, np.random.default_rng(0)
        keys, a = node_keys(graph), graph.adjacency
        entries, nodes = (random.choice(n, min(n, SAMPLE), replace=False) for n in (a.nnz, graph.nodes))
        edges = np.stack([a.indptr.searchsorted(entries, "right") - 1, a.indices[entries]], 1)
        rows = np.c_[keys[nodes], row_hashes(graph, nodes)]
        ends = (np.append(end.known_values, end.bound) for end in problem.store.spectrum.ends.values())
        return cls(keys if with_keys else keys[:0], keys[edges], rows, np.array(problem.extent, float), *ends)

    @property
    def measures(self) -> Extent:
        return Extent(int(self.extent[0]), *self.extent[1:])

    def bands(self, k: int) -> tuple[Band, ...]:
        """Those that a filter was trained with."""
        none = np.empty((self.measures.nodes, 0))
        top, bottom = (End(x[:-2], none, x[:-2], float(x[-1]), float(x[-2])) for x in (self.top, self.bottom))
        values_only = Spectrum("gcn", k, 0, top, bottom, Certificate(0, 0), ())
        return bands(values_only, k, min(k, len(top.values)))


def node_keys(graph: Graph) -> np.ndarray:
    """(n,) int64. The id "7" is the id 7, since one new node with a name makes text of all."""
    if graph.ids is None or graph.ids.dtype.kind in "iu":
        return np.arange(graph.nodes) if graph.ids is None else graph.ids.astype(np.int64)
    return np.array([int(each) if _is_number(each) else _hash(each.encode()) for each in graph.ids], np.int64)


def row_hashes(graph: Graph, nodes: np.ndarray) -> np.ndarray:
    """(len(nodes), 2): of their features as they are, and sorted."""
    hashes = np.zeros((len(nodes), 2), np.int64)
    if (x := graph.features) is not None:
        for own, node in zip(hashes, nodes, strict=True):
            row = (x[[node]].toarray()[0] if isinstance(x, sp.csr_array) else x[node]).astype(np.float32) + 0
            own[:] = _hash(row.tobytes()), _hash(np.sort(row).tobytes())
    return hashes


def _is_number(text: str) -> bool:
    return bool(re.fullmatch(r"0|-?[1-9][0-9]{0,18}", text)) and abs(int(text)) < 2**63


def _hash(content: bytes) -> int:
    return xxhash.xxh3_64_intdigest(content) - 2**63
