"""Node features, from columns of a table or from a matrix with a row for each node."""

import re
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from eigen_storage.errors import InputError
from eigen_storage.readers.arrays import ARRAY_READERS, FEATURES, inventory, name_among, read_arrays
from eigen_storage.readers.arrays.matrices import Matrix, as_column
from eigen_storage.readers.nodes.lists import MOST_FEATURES, holds_lists, read_lists
from eigen_storage.readers.nodes.rows import Rows, counts_rows, holds_ids, looks_like_ids, rows_of
from eigen_storage.readers.nodes.splits import split_columns
from eigen_storage.readers.opening import suffix
from eigen_storage.readers.options import ReadOptions
from eigen_storage.readers.tables import read_table
from eigen_storage.readers.tables.ids import in_common_order
from eigen_storage.readers.tables.numbers import is_number, read_numbers
from eigen_storage.readers.tables.table import ID_NAMES, NEO4J_ID, Places, Table, key

LARGEST = float(np.finfo(np.float32).max)
NEVER_FEATURES = r"id|labels?|split\d*"
ID_ARRAYS = (*ID_NAMES, "ids", "nodeids", "nodes")


@dataclass(frozen=True, eq=False)
class Features:
    path: Path
    matrix: np.ndarray | sp.coo_array | sp.csr_array
    names: tuple[str, ...] = ()
    rows: Rows | None = None
    """None if its rows have no ids, and so follow the node table's or the order of the ids."""
    notes: tuple[str, ...] = ()


def read_features(path: Path, options: ReadOptions, linked: pa.Array, listed: Rows | None) -> Features:
    """`linked` are the edges' ids, and `listed` the node table's."""
    if suffix(path) in ARRAY_READERS:
        return _of_arrays(path, options, listed.ids if listed else linked)
    id_names = (*ID_NAMES, *filter(None, [key(options.id_column or "")]))
    table = read_table(path, options.encoding, partial(has_id_name, id_names))
    table = _below_header(table, len(listed.ids if listed else linked))
    chosen = set(map(key, filter(None, (options.id_column, options.label_column, options.split_column))))
    others = [at for at, name in enumerate(table.keys) if name in chosen]
    # Beside a node table, a column to ignore may be one of its own.
    ignored = {
        table.find(name)
        for name in options.ignore_columns
        if not listed or key(name) in table.keys or name.isdecimal()
    }
    if (id_at := table.find(None, id_names)) is None:
        id_at = _id_column(table, ignored, options, linked, listed)
    columns = feature_columns(table, {id_at, *others, *ignored})
    if not columns:
        raise InputError("The table has no column of features.")
    by_id = options.features_by != "row"
    rows = rows_of(path, table, id_at, options.decimal) if by_id and id_at is not None else None
    features = table_features(path, table, columns, options)
    return replace(features, rows=rows, notes=table.notes_on([*columns, id_at if rows else None]))


def _of_arrays(path: Path, options: ReadOptions, ids: pa.Array) -> Features:
    """The rows' ids may be an array beside the matrix, its first column or, if the user says so, 0, 1, …"""
    arrays = read_arrays(path)
    own = arrays.pop(name) if (name := name_among(arrays, ID_ARRAYS)) else None
    if (name := name_among(arrays, FEATURES)) is None and len(arrays) != 1:
        raise InputError(f"None of its arrays is named 'features' or 'x'. They are: {inventory(arrays)}.")
    matrix = arrays[name] if name else arrays.popitem()[1]
    features = matrix_features(path, matrix)
    if options.features_by == "row":
        return features
    if own is None and isinstance(matrix, np.ndarray) and features.matrix.shape[1] > 1:
        first = Table([as_column(matrix[:, 0].astype(np.float64))])
        if holds_ids(first, 0, ids) or (options.features_by and looks_like_ids(first, 0)):
            own, features = first.columns[0].to_numpy(), matrix_features(path, matrix[:, 1:])
    if own is None and options.features_by is None:
        return features
    own = np.arange(matrix.shape[0]) if own is None else own
    if not isinstance(own, np.ndarray) or own.size != matrix.shape[0]:
        raise InputError(
            "It does not have an id for each row. Give `features_by='row'` to take them in order."
        )
    return replace(features, rows=rows_of(path, Table([as_column(own.ravel())]), 0, options.decimal))


def has_id_name(names: tuple[str, ...], row: list[str]) -> bool:
    keys = (key(cell) for cell in set(row) if not is_number(cell))
    return any(name in names or re.fullmatch(NEO4J_ID, name) for name in keys)


def feature_columns(table: Table, spoken_for: set[int | None]) -> list[int]:
    """Whatever other columns the user chose for them, ids, labels and splits are no features."""
    never = {*spoken_for, *table.index, *table.named(NEVER_FEATURES), *split_columns(table)}
    return [at for at in sorted(table.filled) if at not in never and not table.is_index(at)]


def table_features(path: Path, table: Table, columns: list[int], options: ReadOptions) -> Features:
    """The columns of numbers, and after them those of lists."""
    lists = [at for at in columns if holds_lists(table, at, options.decimal)]
    numbers = sorted(set(columns) - set(lists))
    remedy = " Correct it, or leave the column out with `ignore_columns`."
    blocks = [read_numbers(table, numbers, options.decimal, remedy)] if numbers else []
    blocks += [read_lists(table, at, options) for at in lists]
    dense = all(isinstance(block, np.ndarray) for block in blocks)
    matrix = np.hstack(blocks) if dense else sp.hstack(list(map(sp.coo_array, blocks)))
    names = [table.names[at] for at in numbers] if table.names else []
    if names == [str(number) for number in range(len(names))]:  # pandas' default says nothing
        names = []
    return replace(matrix_features(path, matrix, table.places), names=tuple(names))


def matrix_features(path: Path, matrix: Matrix, places: Places | None = None) -> Features:
    if matrix.ndim not in (1, 2) or matrix.dtype.kind not in "biuf" or 0 in matrix.shape:
        raise InputError(
            f"Features are a matrix of real numbers, but this is {matrix.shape}, {matrix.dtype}."
        )
    matrix = matrix.reshape(matrix.shape[0], -1)
    if matrix.shape[1] > MOST_FEATURES:
        raise InputError(f"{matrix.shape[1]:,} features are past the limit of {MOST_FEATURES:,}.")
    values = matrix if isinstance(matrix, np.ndarray) else matrix.data
    if values.size and not -LARGEST <= float(values.min()) <= float(values.max()) <= LARGEST:
        at = tuple(np.argwhere(~(np.abs(values) <= np.float64(LARGEST)))[0])
        row = at[0] if isinstance(matrix, np.ndarray) else matrix.row[at]
        raise (places or Places()).fault(
            int(row), f"has the feature {values[at]}, which is not a finite float32."
        )
    return Features(path, matrix.astype(np.float32, copy=False))


def _below_header(table: Table, nodes: int) -> Table:
    """A first row of words is a header. So is one of column numbers, above an index or one row too many."""
    if table.names is None:
        first = table.row(0)
        numbers = [cell for cell in first if is_number(cell)]
        numbered = numbers == list(map(str, range(len(numbers))))
        if not numbers or (numbered and (not first[0] or len(table) == nodes + 1)):
            table = table.with_header()
    if not len(table):
        raise InputError("The table has a header but no rows.")
    return table


def _id_column(
    table: Table, ignored: set[int | None], options: ReadOptions, linked: pa.Array, listed: Rows | None
) -> int | None:
    """A column that holds the ids, and is the first or named like `paper_id`. An index may count the rows."""
    if options.features_by == "row" or not (filled := table.filled):
        return None
    first, ids = filled[0], listed.ids if listed else linked
    is_index = table.is_index(first) or first in table.index
    counts = is_index and counts_rows(table, first)
    leading = filled[counts:-1][:1]  # a lone column is the feature
    candidates = leading + [at for at in filled if table.keys[at].endswith("id")]
    if held := [at for at in candidates if holds_ids(table, at, ids)]:
        return held[0]
    if options.features_by == "id":
        return first
    if is_index and not counts:
        raise InputError(
            f"The index in column {table.title(first)} lacks some of the nodes' ids. "
            "Correct it, or give `features_by='row'` to take the rows in their order."
        )
    if others := [at for at in leading if at not in ignored and looks_like_ids(table, at)]:
        raise InputError(
            f"Column {table.title(others[0])} looks like ids, but lacks some of the nodes'. Number the files "
            "in the same way. To take the rows in their order, leave it out with `ignore_columns`, or keep "
            "it as a feature with `features_by='row'`."
        )
    if not counts or len(table) != len(ids) or not holds_ids(table, first, ids):
        return None
    _, (theirs, own) = in_common_order(ids, table.text(first).combine_chunks())
    if listed and (theirs != own).any():
        raise InputError(
            f"Column {table.title(first)} could hold ids, or only count the rows, and {listed.path.name} has "
            "its ids in another order. Give `features_by='id'` or `features_by='row'`."
        )
    return first
