"""Choosing a reader by the file's suffix. A file with no known suffix is a text table."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from storage.errors import InputError
from storage.readers.counted import read_dimacs, read_graphs_jl
from storage.readers.delimited import read_delimited
from storage.readers.edge_table import edges_of_columns, edges_of_table, is_edge_header
from storage.readers.edges import Edges
from storage.readers.layout import IsHeader
from storage.readers.matrices import MATRIX_FORMATS, Matrix, by_columns, entries, read_matrix
from storage.readers.opening import suffix
from storage.readers.options import ReadOptions
from storage.readers.parquet import read_parquet
from storage.readers.table import Table

PARQUET = (".parquet", ".pq")
SPREADSHEETS = (".ods", ".xls", ".xlsx")


def read_table(path: Path, options: ReadOptions, is_header: IsHeader) -> Table:
    if suffix(path) in (*SPREADSHEETS, *MATRIX_FORMATS):
        raise InputError(f"A table is not read from a {suffix(path)} file. Save it as CSV or Parquet.")
    return (
        read_parquet(path) if suffix(path) in PARQUET else read_delimited(path, options.encoding, is_header)
    )


def read_edges(path: Path, options: ReadOptions) -> Edges:
    return EDGE_READERS.get(suffix(path), _read_edge_table)(path, options)


def _read_edge_table(path: Path, options: ReadOptions) -> Edges:
    return edges_of_table(read_table(path, options, partial(is_edge_header, options)), options)


def _read_adjacency(path: Path, options: ReadOptions) -> Edges:
    return _edges_of_matrix(read_matrix(path), options)


def _read_npy(path: Path, options: ReadOptions) -> Edges:
    """A square array is an adjacency matrix, and a narrow one has an edge in each row or column."""
    array: np.ndarray = np.asarray(read_matrix(path))
    if not array.size:
        raise InputError("The array is empty, so it gives no nodes.")
    if array.dtype.names and array.ndim == 1:
        columns = [_column(array[name]) for name in array.dtype.names]
        return edges_of_table(Table(columns, list(array.dtype.names)), options)
    if array.shape == (3, 3) and options.weight is None and (array != array.T).any():
        raise InputError("A 3×3 array could be a matrix or three edges. Give --weight 3, or save it as .npz.")
    if array.ndim == 2 and len(array) == array.shape[1] != 2 and options.weight is None:
        return _edges_of_matrix(array, options)
    table = Table(list(map(_column, by_columns(array, (3, 2) if options.weight else (2, 3)))))
    return edges_of_columns(table, [0, 1], table.find(options.weight), options)


def _column(values: np.ndarray) -> pa.ChunkedArray:
    if values.ndim != 1 or values.dtype.kind not in "iufSU":
        raise InputError(f"Edges are numbers or text, but the array holds {values.dtype}.")
    return pa.chunked_array([values.astype(values.dtype.newbyteorder("="))])


def _edges_of_matrix(matrix: Matrix, options: ReadOptions) -> Edges:
    if options.weight or options.source_column or options.target_column:
        raise InputError("A matrix has no columns to name: its entries are the weights.")
    source, target, weights = entries(matrix)
    if not matrix.shape[0]:
        raise InputError("The matrix is empty, so it gives no nodes.")
    return Edges(pa.array(np.arange(matrix.shape[0])), source, target, weights)


EDGE_READERS: dict[str, Callable[[Path, ReadOptions], Edges]] = {
    **dict.fromkeys((".clq", ".col", ".dimacs", ".gr"), read_dimacs),
    **dict.fromkeys((".jlg", ".lg"), read_graphs_jl),
    **dict.fromkeys((".mm", ".mtx", ".npz"), _read_adjacency),
    ".npy": _read_npy,
}
