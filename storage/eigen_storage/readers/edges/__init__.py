"""The edges in a file. Its suffix chooses the reader, and one with no known suffix is a text table."""

from collections.abc import Callable
from pathlib import Path

from eigen_storage.readers.arrays import ARRAY_READERS
from eigen_storage.readers.edges.arrays import read_edge_arrays
from eigen_storage.readers.edges.counted import read_dimacs, read_graphs_jl
from eigen_storage.readers.edges.listing import Edges
from eigen_storage.readers.edges.neighbours import is_metis, read_adjacency_list, read_metis, read_sif
from eigen_storage.readers.edges.table import read_edge_table
from eigen_storage.readers.opening import suffix
from eigen_storage.readers.options import ReadOptions


def read_edges(path: Path, options: ReadOptions) -> Edges:
    return EDGE_READERS.get(suffix(path), read_edge_table)(path, options)


def _read_dot_graph(path: Path, options: ReadOptions) -> Edges:
    """Edge lists take this suffix too."""
    return (read_metis if is_metis(path, options) else read_edge_table)(path, options)


EDGE_READERS: dict[str, Callable[[Path, ReadOptions], Edges]] = {
    **dict.fromkeys(ARRAY_READERS, read_edge_arrays),
    **dict.fromkeys((".clq", ".col", ".dimacs", ".gr"), read_dimacs),
    **dict.fromkeys((".jlg", ".lg"), read_graphs_jl),
    ".adjlist": read_adjacency_list,
    ".graph": _read_dot_graph,
    ".metis": read_metis,
    ".sif": read_sif,
}
