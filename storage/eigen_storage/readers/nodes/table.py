"""A table with a node in each row: its id, and perhaps its label, its splits and its features."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from eigen_storage.errors import InputError
from eigen_storage.readers.arrays import FEATURES, LABELS, Arrays, name_among
from eigen_storage.readers.arrays.matrices import Matrix, as_column
from eigen_storage.readers.nodes.features import (
    Features,
    feature_columns,
    has_id_name,
    matrix_features,
    table_features,
)
from eigen_storage.readers.nodes.labels import Labels, read_labels
from eigen_storage.readers.nodes.rows import Rows, holds_ids, rows_of
from eigen_storage.readers.nodes.splits import Masks, named_masks, table_masks
from eigen_storage.readers.options import ReadOptions
from eigen_storage.readers.tables import read_table
from eigen_storage.readers.tables.numbers import is_number
from eigen_storage.readers.tables.table import ID_NAMES, NEO4J_ID, Table, key


@dataclass(frozen=True, eq=False)
class Nodes:
    """Every array is in the order of `rows`."""

    rows: Rows
    features: Features | None
    labels: Labels | None
    masks: Masks | None
    notes: tuple[str, ...]


def read_nodes(path: Path, options: ReadOptions, linked: pa.Array, with_features: bool) -> Nodes:
    """`linked` are the edges' ids."""
    id_names = (key(options.id_column),) if options.id_column else ID_NAMES
    table = read_table(path, options.encoding, partial(has_id_name, id_names))
    if table.names is None and is_number(table.row(0)[0]) and not _has_column_numbers(table, linked):
        raise table.places.fault(0, "is not a header. Start the table with one, such as id,label,split.")
    table = table.with_header()
    if not len(table):
        raise InputError("The table has a header but no nodes.")
    id_at = _id_column(table, options, linked)
    rows = rows_of(path, table, id_at, options.decimal)
    # Beside a file of features, a column to ignore may be one of that file's.
    ignored = {
        table.find(name) for name in options.ignore_columns if with_features or key(name) in table.keys
    }
    label_at = table.find(options.label_column, ["label", "labels"])
    labels = (
        None if label_at is None or label_at in ignored else read_labels(table, label_at, options.unlabelled)
    )
    masks, split_at = table_masks(table, options.split_column)
    columns = feature_columns(table, {id_at, label_at, *split_at, *ignored}) if with_features else []
    features = replace(table_features(path, table, columns, options), rows=rows) if columns else None
    return Nodes(
        rows,
        features,
        labels,
        masks,
        table.notes_on([id_at, *([label_at, *split_at] if labels else []), *columns]),
    )


def _has_column_numbers(table: Table, linked: pa.Array) -> bool:
    """pandas' default header, unless the node 0 has no other row."""
    lacks_zero = "0" in linked.cast(pa.string()).to_pylist() and "0" not in table.text(0)[1:].to_pylist()
    return table.row(0)[:2] == ["0", "1"] and not lacks_zero


def _id_column(table: Table, options: ReadOptions, linked: pa.Array) -> int:
    """Without a column that is named as ids, they are the index, unless another column has them too."""
    if (at := table.find(options.id_column, ID_NAMES)) is not None:
        return at
    declared = table.named(NEO4J_ID) or [at for at in table.index if not table.is_index(at)]
    indexes = [at for at in table.filled if table.is_index(at)]
    if len(declared) == 1:
        return declared[0]
    if len(indexes) == 1 and [at for at in table.filled[:8] if holds_ids(table, at, linked)] == indexes:
        return indexes[0]
    columns = table.titles(range(len(table.columns)))
    raise InputError(f"None of the columns {columns} is named id. Name the ids with `id_column`.")


def nodes_of_arrays(rows: Rows, arrays: Arrays, options: ReadOptions) -> Nodes:
    """The features, labels and splits that a file holds beside its graph."""
    arrays = {
        name: each for name, each in arrays.items() if key(name) not in map(key, options.ignore_columns)
    }
    fitting = {name: each for name, each in arrays.items() if each.shape[:1] == (len(rows.ids),)}
    x, y = name_among(fitting, FEATURES), name_among(fitting, LABELS)
    features = None if x is None else replace(matrix_features(rows.path, arrays[x]), rows=rows)
    column = None if y is None else _one_label_each(arrays[y])
    labels = None if column is None else read_labels(Table([column], [str(y)]), 0, options.unlabelled)
    names = arrays.get("class_names")
    if labels and labels.names is None and names is not None and names.shape == (labels.classes.max() + 1,):
        labels = replace(labels, names=Table([as_column(names)]).text(0).to_numpy())
    masks = named_masks(rows.path, arrays, rows.ids.to_numpy(zero_copy_only=False))
    per_node = [name for name, each in arrays.items() if len(rows.ids) in each.shape and "mask" not in name]
    unused = [name for name in per_node if name not in (x, labels and y)]
    return Nodes(rows, features, labels, masks, tuple(f"array {name!r} ignored" for name in unused))


def _one_label_each(labels: Matrix) -> pa.ChunkedArray | None:
    """None for targets that are no classes: real numbers, or several labels to a node."""
    if labels.ndim == 2 and labels.shape[1] > 1 and labels.dtype.kind in "biuf":
        rows, columns = labels.nonzero()
        if len(np.unique(rows)) < len(rows):
            return None
        labels = np.full(labels.shape[0], np.nan)
        labels[rows] = columns
    if not isinstance(labels, np.ndarray) or labels.size != len(labels):
        return None
    if labels.dtype.kind == "f" and not np.array_equal(labels, np.round(labels), equal_nan=True):
        return None
    return as_column(labels.ravel())
