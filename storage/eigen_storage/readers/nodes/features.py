"""Node features, from columns of a table or from a matrix with a row for each node."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from eigen_storage.errors import InputError
from eigen_storage.readers.arrays import ARRAY_READERS, FEATURES, inventory, name_among, read_arrays
from eigen_storage.readers.arrays.matrices import Matrix
from eigen_storage.readers.nodes.lists import MOST_FEATURES, holds_lists, read_lists
from eigen_storage.readers.nodes.rows import Rows, counts_rows, holds_ids, rows_of
from eigen_storage.readers.nodes.splits import split_columns
from eigen_storage.readers.opening import suffix
from eigen_storage.readers.options import ReadOptions
from eigen_storage.readers.tables import read_table
from eigen_storage.readers.tables.ids import in_common_order
from eigen_storage.readers.tables.numbers import is_number, read_numbers
from eigen_storage.readers.tables.table import ID_NAMES, Places, Table, key

LARGEST = float(np.finfo(np.float32).max)
NEVER_FEATURES = r"id|label|split\d*"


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
        arrays = read_arrays(path)
        if (name := name_among(arrays, FEATURES)) is None and len(arrays) != 1:
            raise InputError(f"None of its arrays is named 'features' or 'x'. They are: {inventory(arrays)}.")
        return matrix_features(path, arrays[name] if name else arrays.popitem()[1])
    id_names = (*ID_NAMES, *filter(None, [key(options.id_column or "")]))
    table = read_table(path, options.encoding, lambda row: any(map(is_name_in(id_names), row)))
    table = _below_header(table, len(listed.ids if listed else linked))
    id_at = _id_column(table, id_names, options, linked, listed)
    chosen = (options.id_column, options.label_column, options.split_column)
    others = [
        at for at, name in enumerate(table.keys) if name and name in [key(each or "") for each in chosen]
    ]
    # Beside a node table, a column to ignore may be one of its own.
    ignored = [
        name for name in options.ignore_columns if not listed or key(name) in table.keys or name.isdecimal()
    ]
    columns = feature_columns(table, {id_at, *others, *map(table.find, ignored)})
    if not columns:
        raise InputError("The table has no column of features.")
    rows = (
        None
        if id_at is None or options.features_by == "row"
        else rows_of(path, table, id_at, options.decimal)
    )
    features = table_features(path, table, columns, options)
    return replace(features, rows=rows, notes=table.notes_on([*columns, id_at if rows else None]))


def is_name_in(names: tuple[str, ...]) -> Callable[[str], bool]:
    return lambda cell: key(cell) in names and not is_number(cell)


def feature_columns(table: Table, spoken_for: set[int | None]) -> list[int]:
    """Whatever other columns the user chose for them, ids, labels and splits are no features."""
    never = {*spoken_for, *table.index, *table.named(NEVER_FEATURES), *split_columns(table)}
    return [at for at in sorted(table.filled) if at not in never and not table.is_index(at)]


def table_features(path: Path, table: Table, columns: list[int], options: ReadOptions) -> Features:
    """The columns of numbers, and after them those of lists."""
    lists = [at for at in columns if holds_lists(table, at, options.decimal)]
    numbers = sorted(set(columns) - set(lists))
    remedy = " Correct it, or leave the column out with --ignore-column."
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
    table: Table, id_names: tuple[str, ...], options: ReadOptions, linked: pa.Array, listed: Rows | None
) -> int | None:
    """A column that is named as ids, or a first one that holds them. An index may only count the rows."""
    if (named := table.find(None, id_names)) is not None or not table.filled:
        return named
    first = table.filled[0]
    is_index = table.is_index(first) or first in table.index
    if options.features_by:
        return first if options.features_by == "id" else None
    counts = is_index and counts_rows(table, first)
    ids = listed.ids if listed else linked
    if len(table.filled) == 1 or (counts and len(table) != len(ids)) or not holds_ids(table, first, ids):
        if is_index and not counts:
            raise InputError(
                f"The index in column {table.title(first)} lacks some of the nodes' ids. "
                "Correct it, or give --features-by row to take the rows in their order."
            )
        return None
    if counts and listed and not _in_one_order(listed.ids, table.text(first).combine_chunks()):
        raise InputError(
            f"Column {table.title(first)} could hold ids, or only count the rows, and {listed.path.name} has "
            "its ids in another order. Give --features-by id or --features-by row."
        )
    return first


def _in_one_order(one: pa.Array, other: pa.Array) -> bool:
    _, places = in_common_order(one, other)
    return np.array_equal(places[0], places[1])
