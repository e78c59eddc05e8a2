"""Graphs already in memory. They are told by their attributes, so torch and NetworkX stay unloaded."""

from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from eigen_storage.errors import InputError
from eigen_storage.readers.arrays.matrices import by_columns, entries, is_adjacency
from eigen_storage.readers.nodes.splits import as_splits, stacked
from eigen_storage.records.adjacency import Merge, simplify
from eigen_storage.records.graph import Graph, Splits
from eigen_storage.records.splits import stratified

MASKS = ("train_mask", "val_mask", "test_mask")
CONVERSIONS = {
    "face": "a mesh. Make edges of its faces with torch_geometric.transforms.FaceToEdge",
    "src": "a stream of events. Pass Data(edge_index=torch.stack([data.src, data.dst]))",
    "pos": "a cloud of points. Connect them with torch_geometric.transforms.KNNGraph",
}
"""What a `Data` without edges is, by the attribute that it has in their place."""


def as_graph(thing: Any, merge: Merge | None = None) -> Graph:
    """A Graph, adjacency matrix, PyG `Data`, NetworkX graph or 2×E or E×2 array of edges, as a Graph.

    Node i is the caller's node i, or the i-th that NetworkX lists. `merge` combines unequal repeated weights.
    """
    graph = edges_only(thing, merge)
    return _with_node_data(graph, thing.to_dict()) if hasattr(thing, "edge_stores") else graph


def node_ids(thing: Any, graph: Graph) -> np.ndarray:
    """What the caller calls each node of `thing`. NetworkX nodes stay the objects that they are."""
    if graph.ids is None:
        return np.arange(graph.nodes)
    are_objects = graph.ids.dtype == object and hasattr(thing, "is_multigraph")
    return np.fromiter(thing, object) if are_objects else graph.ids


def edges_only(thing: Any, merge: Merge | None = None) -> Graph:
    """`as_graph`, without a look at the features, labels and masks of a `Data`."""
    if isinstance(thing, Graph):
        return thing
    if (matrix := _sparse(thing)) is not None:
        return _from_matrix(matrix, merge)
    if hasattr(thing, "edge_stores"):
        return _from_pyg(thing, merge)
    if hasattr(thing, "is_multigraph"):
        return _from_networkx(thing, merge)
    if not (hasattr(thing, "__array__") or isinstance(thing, list | tuple)):
        raise InputError(
            f"A {type(thing).__name__} is not a graph. "
            "Pass a SciPy sparse matrix, a PyG Data, a NetworkX graph or an array of edges."
        )
    if is_adjacency(array := _array(thing)):
        return _from_matrix(array, merge)
    ends = _node_numbers(array)
    # A 2×2 tensor is an edge_index.
    source, target = ends if hasattr(thing, "detach") and ends.shape == (2, 2) else by_columns(ends)
    return Graph(simplify(int(ends.max(initial=-1)) + 1, source, target).adjacency)


def _sparse(thing: Any) -> Any:
    """A sparse matrix of SciPy, torch or torch_sparse as SciPy's, and None for anything else."""
    if sp.issparse(thing):
        return thing
    if hasattr(thing, "sparse_sizes"):
        return thing.to_scipy(layout="coo")
    if "sparse" not in str(getattr(thing, "layout", "")):
        return None
    if thing.dim() != 2 or thing.dense_dim():
        raise InputError(f"A sparse tensor is a matrix of numbers, but this one is {tuple(thing.shape)}.")
    tensor = thing.detach().to_sparse_coo().coalesce()
    return sp.coo_array((_array(tensor.values()), tuple(_array(tensor.indices()))), tuple(tensor.shape))


def _from_matrix(matrix: Any, merge: Merge | None) -> Graph:
    listed = entries(matrix)
    return Graph(simplify(matrix.shape[0], *listed, merge=merge).adjacency)


def _from_networkx(graph: Any, merge: Merge | None) -> Graph:
    nodes = list(graph)
    number = {node: at for at, node in enumerate(nodes)}
    edges = list(graph.edges(data="weight", default=1))
    source, target = (np.array([number[edge[end]] for edge in edges], np.int64) for end in (0, 1))
    try:
        weights: np.ndarray | None = np.array([edge[2] for edge in edges], np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"An edge's weight is not a number ({error}).") from error
    if graph.is_multigraph() and not merge and any("weight" in data for *_, data in graph.edges(data=True)):
        parallel = sp.coo_array((weights, (source, target)), (len(nodes), len(nodes)))
        source, target, weights = entries(parallel)
    if nodes == list(range(len(nodes))):
        ids = None
    elif all(isinstance(node, int | np.integer) and abs(int(node)) < 2**63 for node in nodes):
        ids = np.array(nodes, np.int64)
    else:
        ids = np.array(list(map(str, nodes)), object)
    simple = simplify(len(nodes), source, target, weights, merge=merge, ids=ids)
    return Graph(simple.adjacency, str(graph.name or "graph"), ids)


def _from_pyg(data: Any, merge: Merge | None) -> Graph:
    if hasattr(type(data), "edge_types"):
        raise InputError("A HeteroData has several kinds of node. Pass data.to_homogeneous().")
    fields = data.to_dict()  # each attribute of a Data takes microseconds, which tell on tiny graphs
    if "edge_index" not in fields:
        for name in fields.keys() & {"adj", "adj_t"}:
            matrix = _sparse(fields[name])
            return _from_matrix(_array(fields[name]) if matrix is None else matrix, merge)
        for name in CONVERSIONS:
            if name in fields:
                raise InputError(f"This {type(data).__name__} has no edge_index, and is {CONVERSIONS[name]}.")
        if others := sorted(name for name in fields if "edge_index" in name):
            raise InputError(f"This Data has no edge_index. Set it from its {others[0]}.")
    nodes, ends = data.num_nodes or 0, _node_numbers(fields.get("edge_index", [[], []]))
    if ends.ndim != 2 or len(ends) != 2:
        raise InputError(f"edge_index is 2×E, but this one is {ends.shape}.")
    weights = _array(fields["edge_weight"]).flatten() if "edge_weight" in fields else None
    if weights is not None and len(weights) != ends.shape[1]:
        raise InputError(f"edge_weight has {len(weights):,} values for {ends.shape[1]:,} edges.")
    return Graph(simplify(nodes, ends[0], ends[1], weights, merge=merge).adjacency)


def _with_node_data(graph: Graph, fields: dict[str, Any]) -> Graph:
    features = _features(fields["x"], graph.nodes) if "x" in fields else None
    labels = _labels(fields.get("y"), graph.nodes)
    splits = None if labels is None else _splits(fields, labels)
    return replace(graph, features=features, labels=labels, splits=splits)


def _features(x: Any, nodes: int) -> np.ndarray | sp.csr_array:
    x = x if hasattr(x, "shape") else _array(x)
    if x.shape[0] != nodes:
        raise InputError(f"x has {x.shape[0]:,} rows for {nodes:,} nodes.")
    if (matrix := _sparse(x)) is not None:
        return sp.csr_array(matrix, dtype=np.float32)
    return _array(x).reshape(nodes, -1).astype(np.float32, copy=False)


def _labels(y: Any, nodes: int) -> np.ndarray | None:
    """None unless `y` is a class for each node: it may as well be a graph's, or a regression's, target."""
    if nodes < 2 or tuple(getattr(y, "shape", ())) not in ((nodes,), (nodes, 1)):
        return None
    labels = _array(y).ravel()
    if labels.dtype.kind == "f":
        labels = np.where(np.isnan(labels), -1, labels)  # OGB's mark for unlabelled
    return np.maximum(labels.astype(np.int64), -1) if _are_whole(labels) else None


def _splits(fields: dict[str, Any], labels: np.ndarray) -> Splits:
    """PyG's masks are (n,) or (n, splits), and Wiki-CS has both kinds at once."""
    if not fields.keys() & set(MASKS):
        return stratified(labels)
    masks = [np.atleast_2d(_array(fields.get(name, np.zeros(len(labels)))).T.astype(bool)) for name in MASKS]
    if any(mask.shape[1:] != labels.shape for mask in masks):
        shapes = ", ".join(str(mask.T.shape) for mask in masks)
        raise InputError(f"The masks' shapes {shapes} do not fit {len(labels):,} nodes.")
    return as_splits(stacked(masks), labels)


def _node_numbers(thing: Any) -> np.ndarray:
    ends = _array(thing)
    if not _are_whole(ends) or ends.dtype == bool:
        raise InputError(f"Edges are pairs of whole node numbers, but this array holds {ends.dtype} values.")
    return ends.astype(np.int64)  # a copy: a DataLoader's thread may move a tensor to shared memory


def _are_whole(values: np.ndarray) -> bool:
    if values.dtype.kind == "f":
        return bool(((np.abs(values) < np.float64(2**53)) & (values == np.round(values))).all())
    return values.dtype.kind in "biu"


def _array(thing: Any) -> np.ndarray:
    try:
        if not hasattr(thing, "detach"):
            return np.asarray(thing)
        narrow = thing.is_floating_point() and thing.element_size() < 4  # NumPy has no bfloat16
        return (thing.float() if narrow else thing).numpy(force=True)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"A {type(thing).__name__} cannot be read as a dense array: {error}") from error
