"""The edges in a file of arrays: an adjacency matrix, or an array with an edge in each row or column."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from eigen_storage.errors import InputError
from eigen_storage.readers.arrays import (
    FEATURES,
    LABELS,
    Arrays,
    inventory,
    matrices,
    name_among,
    read_arrays,
)
from eigen_storage.readers.arrays.matrices import Matrix, as_column, is_real, is_square
from eigen_storage.readers.edges.listing import Edges, edges_of_columns
from eigen_storage.readers.edges.table import edges_of_table
from eigen_storage.readers.opening import suffix
from eigen_storage.readers.options import ReadOptions
from eigen_storage.readers.tables.ids import in_order
from eigen_storage.readers.tables.table import Table, key
from eigen_storage.records.adjacency import check_size

GRAPHS = ("", "adj", "adjmatrix", "adjacency", "a", "network", "edgeindex", "edges", "edgelist")
WEIGHTS = ("edgeweight", "edgeweights", "weight", "weights")


def read_edge_arrays(path: Path, options: ReadOptions) -> Edges:
    beside = read_arrays(path)
    array = beside.pop(_name_of_graph(beside, options.variable))
    if not isinstance(array, np.ndarray) or _is_dense_matrix(array, options):
        edges = _edges_of_matrix(array, options)
        return replace(edges, beside=beside, shift=int(suffix(path) in (".mat", ".mm", ".mtx")))
    if not array.size:
        raise InputError("The array is empty, so it gives no nodes.")
    if array.dtype.names and array.ndim == 1:
        columns = [as_column(array[name]) for name in array.dtype.names]
        return edges_of_table(Table(columns, list(array.dtype.names)), options)
    columns = list(map(as_column, matrices.by_columns(array, (3, 2) if options.weight else (2, 3))))
    if len(columns) == 3:
        return replace(edges_of_table(Table(columns), replace(options, header=False)), beside=beside)
    table = Table(columns)
    if name := name_among(beside, WEIGHTS):
        table.columns.append(as_column(np.ravel(beside.pop(name))))
        if len(table.columns[2]) != len(table):
            raise InputError(f"{name!r} has {len(table.columns[2]):,} values for {len(table):,} edges.")
    edges = edges_of_columns(table, [0, 1], 2 if name else table.find(options.weight), options)
    return _among_rows(replace(edges, beside=beside), first=int(suffix(path) == ".mat"))


def _name_of_graph(arrays: Arrays, chosen: str | None) -> str:
    if chosen is not None:
        found = [name for name in arrays if chosen in (name, name.rpartition(".")[2])]
    elif (usual := name_among(arrays, GRAPHS)) is not None:
        found = [usual]
    else:
        found = [name for name, array in arrays.items() if is_square(array) or len(arrays) == 1]
    if len(found) != 1:
        raise InputError(
            f"Name the graph's array with `variable`. The file's arrays are: {inventory(arrays)}."
        )
    return found[0]


def _is_dense_matrix(array: np.ndarray, options: ReadOptions) -> bool:
    if options.weight or options.source_column:
        return False
    return matrices.is_adjacency(array) or (
        bool(options.bipartite) and is_real(array) and min(array.shape) > 3
    )


def _edges_of_matrix(matrix: Matrix, options: ReadOptions) -> Edges:
    if options.weight or options.source_column or options.target_column:
        raise InputError("A matrix has no columns to name: its entries are the weights.")
    if is_real(matrix) and not is_square(matrix) and not options.bipartite:
        raise InputError(
            f"An adjacency matrix is square, but this is {matrix.shape}. "
            "Give `bipartite=True` if its rows and its columns are different nodes."
        )
    source, target, weights = matrices.entries(matrix, square=False)
    if not all(matrix.shape):
        raise InputError("The matrix is empty, so it gives no nodes.")
    if options.unweighted and weights is not None:
        weights = weights != 0
    rows, columns = (pa.array(np.arange(size)) for size in matrix.shape)
    edges = Edges(rows, source, target, weights, complete=True)
    return edges.with_sides(rows, columns) if options.bipartite else edges


def _among_rows(edges: Edges, first: int) -> Edges:
    """Beside features, labels or a count of nodes, the ends are offsets: from 0, or in MATLAB from 1."""
    name = name_among(edges.beside, (*FEATURES, *LABELS, "numnodes"))
    if name is None:
        return edges
    array = edges.beside[name]
    if key(name) == "numnodes" and array.size == 1 and array.dtype.kind in "iu":
        count = int(np.ravel(array)[0])
    elif array.ndim:
        count = array.shape[0]
    else:
        return edges
    check_size(count, len(edges.source))
    ids, places = in_order(edges.spellings)
    if ids.dtype == object or ids[0] < first or ids[-1] >= first + count:
        raise InputError(
            f"The edges' ends are not all among the {count:,} nodes of {name!r}, counted from {first}."
        )
    node = (ids - first)[places]
    spellings = pa.array(np.arange(first, first + count))
    return replace(
        edges, spellings=spellings, source=node[edges.source], target=node[edges.target], complete=True
    )
