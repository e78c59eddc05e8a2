"""A caller's graphs as one block diagonal adjacency matrix.

Reading a small graph alone takes longer than solving it. So the usual kinds only hand over their edges as
listed, and these are made simple all at once, by the same rules. Any other kind, and any fault, goes the way
of a single graph.
"""

import hashlib
import sys
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from eigen_service.each.packed import starts_of
from eigen_storage.errors import InputError
from eigen_storage.readers.objects import edges_only, node_ids
from eigen_storage.records.adjacency import Merge, simplify
from eigen_storage.records.graph import Graph


@dataclass(frozen=True, eq=False)
class Collection:
    adjacency: sp.csr_array
    starts: np.ndarray
    """Each graph's first row, followed by the number of rows."""
    ids: dict[int, np.ndarray]
    """For those graphs whose nodes are not 0 … n-1."""

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the graphs, in their order."""
        whole = Graph(self.adjacency).fingerprint
        return hashlib.sha256(whole.encode() + self.starts.astype("<i8").tobytes()).hexdigest()

    def graph(self, index: int) -> Graph:
        rows = slice(self.starts[index], self.starts[index + 1])
        return Graph(self.adjacency[rows, rows])


class _Listed(NamedTuple):
    nodes: int
    ends: np.ndarray
    """(2, listings)."""
    weights: np.ndarray | None


def gather(graphs: Any, merge: Merge | None) -> Collection:
    """From a PyG `Batch` or data set, or from any iterable of what `as_graph` takes."""
    if hasattr(graphs, "to_data_list"):
        if "ptr" in graphs and "edge_index" in graphs and graphs.num_nodes:
            return _from_batch(graphs, merge)
        graphs = graphs.to_data_list()
    is_one = sp.issparse(graphs) or hasattr(graphs, "edge_stores") or hasattr(graphs, "is_multigraph")
    if (
        is_one
        or isinstance(graphs, str | dict)
        or not (isinstance(graphs, Iterable) or hasattr(graphs, "__len__"))
    ):
        raise InputError(
            f"A {type(graphs).__name__} is not a collection of graphs. "
            "Pass a list, a PyG data set or a Batch, or call eigenpairs for one graph."
        )
    ids: dict[int, np.ndarray] = {}
    listed = _collated(graphs)
    if listed is None:
        graphs = list(graphs)
        if len(graphs) == 1 and isinstance(graph := graphs[0], Graph) and graph.ids is None:
            return Collection(graph.adjacency, np.array([0, graph.nodes]), ids)
        listed = [_as_listed(each) or _read_alone(each, at, merge, ids) for at, each in enumerate(graphs)]
    try:
        return _joined(listed, merge, ids)
    except InputError:
        for at, each in enumerate(graphs):
            _read_alone(each, at, merge, ids)  # names the graph, and its nodes by their own numbers
        raise


def _joined(listed: list[_Listed], merge: Merge | None, ids: dict[int, np.ndarray]) -> Collection:
    nodes = np.array([each.nodes for each in listed], np.int64)
    starts = starts_of(nodes)
    # The type of the weights says how closely an edge's must agree, and without any nothing is merged.
    kinds: dict[str | None, list[int]] = defaultdict(list)
    for at, each in enumerate(listed):
        kinds[None if each.weights is None else each.weights.dtype.char].append(at)
    parts = []
    for kind, members in kinds.items():
        ends = np.concatenate([listed[at].ends for at in members], axis=1, dtype=np.int64, casting="unsafe")
        counts = [listed[at].ends.shape[1] for at in members]
        if (ends.view(np.uint64) >= np.repeat(nodes[members], counts).view(np.uint64)).any():
            raise InputError("An edge ends outside its graph.")
        ends += np.repeat(starts[members], counts)
        weights = np.concatenate([listed[at].weights for at in members]) if kind else None  # type: ignore[misc]
        parts.append(simplify(int(starts[-1]), ends[0], ends[1], weights, merge=merge).adjacency)
    return Collection(sum(parts[1:], parts[0]) if parts else sp.csr_array((0, 0)), starts, ids)


def _from_batch(batch: Any, merge: Merge | None) -> Collection:
    adjacency, starts = edges_only(batch, merge).adjacency, batch.ptr.numpy(force=True).astype(np.int64)
    owners = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
    if len(owners) != adjacency.shape[0]:
        raise InputError("This Batch has other nodes than its ptr counts. Make it again from its graphs.")
    if (owners[adjacency.indices] != np.repeat(owners, np.diff(adjacency.indptr))).any():
        raise InputError("An edge of this Batch joins two of its graphs. Check their num_nodes.")
    return Collection(adjacency, starts, {})


def _collated(graphs: Any) -> list[_Listed] | None:
    """The graphs of a plain `InMemoryDataset`, without making a `Data` of each."""
    data = sys.modules.get("torch_geometric.data")
    if not (data and isinstance(graphs, data.InMemoryDataset) and graphs.transform is None):
        return None
    methods = ("get", "len", "__getitem__", "__iter__")
    if any(getattr(type(graphs), name) is not getattr(data.InMemoryDataset, name) for name in methods):
        return None
    if type(graphs._data) is not data.Data or "edge_index" not in (slices := graphs.slices or {}):
        return None
    fields = graphs._data.to_dict()
    if "_num_nodes" in fields:
        nodes = fields["_num_nodes"]
    elif "x" in slices and "num_nodes" not in fields:
        nodes = slices["x"].diff().tolist()
    else:
        return None
    whole, cuts = _from_tensors(0, fields), slices["edge_index"].tolist()
    if whole is None or (
        whole.weights is not None and cuts != slices.get("edge_weight", np.empty(0)).tolist()
    ):
        return None

    made = getattr(graphs, "_data_list", None)  # where it has one of these, it serves that

    def item(at: int) -> Any:
        if made and made[at] is not None:
            return _as_listed(made[at])
        part, weights = slice(cuts[at], cuts[at + 1]), whole.weights
        return _Listed(nodes[at], whole.ends[:, part], None if weights is None else weights[part])

    listed = [item(at % len(nodes)) for at in graphs.indices()]
    return None if any(each is None or each.nodes is None for each in listed) else listed


def _as_listed(thing: Any) -> _Listed | None:
    """None for all but the plainest form of each kind."""
    kind = type(thing)
    if hasattr(kind, "edge_stores") and not hasattr(kind, "edge_types"):
        return _from_tensors(thing.num_nodes or 0, thing.to_dict())
    if kind is np.ndarray and thing.dtype.kind == "i" and thing.ndim == 2 and thing.shape.count(2) == 1:
        nodes = int(thing.max(initial=-1)) + 1
        return _Listed(nodes, thing if len(thing) == 2 else thing.T, None) if nodes > 0 else None
    if kind in (sp.csr_array, sp.csr_matrix) and thing.dtype.kind in "bif" and thing.has_canonical_format:
        return _from_rows(thing) if thing.shape == (thing.shape[0],) * 2 else None
    return None


def _from_tensors(nodes: int, fields: dict[str, Any]) -> _Listed | None:
    try:
        ends = fields["edge_index"].numpy(force=True)
        weights = fields["edge_weight"].numpy(force=True) if "edge_weight" in fields else None
    except KeyError, AttributeError, TypeError, RuntimeError:
        return None
    if ends.dtype.kind != "i" or ends.ndim != 2 or len(ends) != 2:
        return None
    if weights is not None and (weights.shape != ends.shape[1:] or weights.dtype.char not in "fdil"):
        return None
    return _Listed(nodes, ends, weights)


def _from_rows(matrix: sp.csr_array) -> _Listed:
    nodes, indptr = matrix.shape[0], matrix.indptr
    ends = np.array([np.arange(nodes).repeat(indptr[1:] - indptr[:-1]), matrix.indices])
    return _Listed(nodes, ends, matrix.data if np.count_nonzero(matrix.data != 1) else None)


def _read_alone(thing: Any, index: int, merge: Merge | None, ids: dict[int, np.ndarray]) -> _Listed:
    """Each edge once, so that no way to merge changes it again."""
    if _has_no_nodes(thing):
        return _Listed(0, np.empty((2, 0), np.int64), None)
    try:
        graph = edges_only(thing, merge)
    except InputError as error:
        raise InputError(f"Graph {index}: {error}") from error
    if graph.ids is not None:
        ids[index] = node_ids(thing, graph)
    nodes, ends, weights = _from_rows(graph.adjacency)
    upper = ends[0] < ends[1]
    return _Listed(nodes, ends[:, upper], None if weights is None else weights[upper])


def _has_no_nodes(thing: Any) -> bool:
    if hasattr(thing, "edge_stores"):
        return not thing.num_nodes and not thing.num_edges
    return len(thing) == 0 if hasattr(thing, "is_multigraph") else getattr(thing, "shape", None) == (0, 0)
