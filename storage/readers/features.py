"""Node features, from columns of a table or from a matrix with a row for each node."""

from pathlib import Path

import numpy as np
import scipy.sparse as sp

from storage.errors import InputError
from storage.readers.formats import read_table
from storage.readers.matrices import MATRIX_FORMATS, Matrix, read_matrix
from storage.readers.numbers import is_number, read_numbers
from storage.readers.opening import suffix
from storage.readers.options import ReadOptions
from storage.readers.table import ID_NAMES, Places, Table

LARGEST = float(np.finfo(np.float32).max)


def table_features(table: Table, columns: list[int], options: ReadOptions, remedy: str = "") -> np.ndarray:
    values = read_numbers(table, columns, options.decimal, remedy)
    _check_range(values, table.places)
    return np.ascontiguousarray(values, np.float32)


def read_features(
    path: Path, options: ReadOptions, nodes: int
) -> tuple[np.ndarray | sp.csr_array, tuple[str, ...]]:
    """The matrix as float32, and notes on it. `nodes` tells a header of column numbers from a row."""
    if suffix(path) not in MATRIX_FORMATS:
        return _read_table(path, options, nodes)
    matrix = read_matrix(path)
    if matrix.ndim not in (1, 2) or matrix.dtype.kind not in "biuf" or 0 in matrix.shape:
        raise InputError(
            f"Features are a matrix of real numbers, but this is {matrix.shape}, {matrix.dtype}."
        )
    matrix = matrix.reshape(matrix.shape[0], -1)
    _check_range(matrix, Places())
    if isinstance(matrix, np.ndarray):
        return np.ascontiguousarray(matrix, np.float32), ()
    return sp.csr_array(matrix, dtype=np.float32), ()


def _read_table(path: Path, options: ReadOptions, nodes: int) -> tuple[np.ndarray, tuple[str, ...]]:
    table = read_table(path, options, is_header=lambda row: False)
    if table.names is None:
        first = table.row(0)
        numbered = [name for name in first if name] == list(map(str, range(sum(map(bool, first)))))
        if not any(map(is_number, first)) or (numbered and (not first[0] or len(table) == nodes + 1)):
            table = table.with_header()
    if not len(table):
        raise InputError("The table has a header but no rows.")
    if table.find(None, ID_NAMES) is not None:
        raise InputError("This table has a column of ids to join on. Give it as --nodes.")
    columns = [at for at in range(len(table.columns)) if not (table.is_index(at) or table.is_empty(at))]
    if not columns:
        raise InputError("The table has no column of features.")
    return table_features(table, columns, options), table.notes_on(columns)


def _check_range(matrix: Matrix, places: Places) -> None:
    values = matrix if isinstance(matrix, np.ndarray) else matrix.data
    if values.size and not -LARGEST <= float(values.min()) <= float(values.max()) <= LARGEST:
        at = tuple(np.argwhere(~(np.abs(values, dtype=np.float64) <= LARGEST))[0])
        row = at[0] if isinstance(matrix, np.ndarray) else matrix.row[at]
        raise places.fault(int(row), f"has the feature {values[at]}, which is not a finite float32.")
