"""A table with a node in each row: its id, and perhaps its label, its split and its features."""

import logging
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from storage.errors import InputError
from storage.readers.features import table_features
from storage.readers.formats import read_table
from storage.readers.ids import distinct, id_column, in_order, unless_counting
from storage.readers.numbers import is_number
from storage.readers.options import ReadOptions
from storage.readers.table import ID_NAMES, Places, Table, key

ROLES = {"train": 0, "val": 1, "valid": 1, "validation": 1, "test": 2, "": -1}
GAPS = ("NA", "NaN", "nan", "<NA>", "#N/A")
"""How R, NumPy, pandas and Excel write a missing number."""
MOST_LONE_LABELS = 10

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Nodes:
    """Every array is in the order of the table's rows."""

    path: Path
    ids: pa.ChunkedArray
    places: Places
    features: np.ndarray | None
    feature_names: tuple[str, ...]
    labels: np.ndarray | None
    class_names: np.ndarray | None
    roles: np.ndarray | None
    """0 for training, 1 for validation, 2 for testing and -1 for none."""
    notes: tuple[str, ...]


def read_nodes(path: Path, options: ReadOptions, with_features: bool) -> Nodes:
    id_names = [key(options.id_column)] if options.id_column else ID_NAMES
    table = read_table(
        path, options, lambda row: any(key(name) in id_names for name in row if not is_number(name))
    )
    if table.names is None and is_number(table.row(0)[0]) and table.row(0)[:2] != ["0", "1"]:
        raise table.places.fault(0, "is not a header. Start the table with one, such as id,label,split.")
    table = table.with_header()
    if not len(table):
        raise InputError("The table has a header but no nodes.")
    if (id_at := table.find(options.id_column, ID_NAMES)) is None:
        columns = table.titles(range(len(table.columns)))
        raise InputError(f"None of the columns {columns} is named id. Name the ids with --id-column.")
    ids = id_column(table, id_at)
    label_at, split_at = (
        table.find(options.label_column, ["label"]),
        table.find(options.split_column, ["split"]),
    )
    labels, class_names = (None, None) if label_at is None else _classes(table.text(label_at))
    roles = None if split_at is None or table.is_empty(split_at) else _roles(table, split_at)
    spoken_for = {id_at, label_at, split_at, *(table.find(name) for name in options.ignore_columns)}
    columns_at = _feature_columns(table, spoken_for) if with_features else []
    remedy = " Correct it, or leave the column out with --ignore-column."
    features = table_features(table, columns_at, options, remedy) if columns_at else None
    notes = table.notes_on([id_at, label_at, None if labels is None else split_at, *columns_at])
    names = tuple((table.names or ())[at] for at in columns_at)
    if labels is not None and labels.max() + 1 == (labels >= 0).sum() > MOST_LONE_LABELS:
        log.warning("No two nodes share a label. If those are names, choose the classes with --label-column.")
    return Nodes(path, ids, table.places, features, names, labels, class_names, roles, notes)


def _feature_columns(table: Table, spoken_for: set[int | None]) -> list[int]:
    """Where the user chose other columns for them, `id`, `label` and `split` are still no features."""
    return [
        at
        for at, name in enumerate(table.keys)
        if not (
            at in spoken_for or name in ("id", "label", "split") or table.is_index(at) or table.is_empty(at)
        )
    ]


def _classes(column: pa.ChunkedArray) -> tuple[np.ndarray | None, np.ndarray | None]:
    """Each row's class, and the classes' names. Classes are ordered as ids are."""
    spellings, offsets = distinct([column])
    given = _are_labels(spellings.to_pylist())
    if not given.any():
        return None, None
    names, places = in_order(spellings.filter(given), "labels")
    if len(names) > 2 and names.dtype != object and np.array_equal(names, np.arange(-1, len(names) - 1)):
        log.warning("The label -1 beside the classes 0 to %d is read as unlabelled.", names[-1])
        names, places = names[1:], places - 1
    classes = np.full(len(spellings), -1)
    classes[given] = places
    return classes[offsets], None if unless_counting(names) is None else np.array(
        list(map(str, names)), object
    )


def _are_labels(spellings: list[str]) -> np.ndarray:
    """Among words `NA` may be North America. Among numbers it is a gap."""
    words = [text for text in spellings if text and not is_number(text)]
    gaps = words if set(words) <= set(GAPS) and any(map(is_number, spellings)) else []
    if gaps:
        log.warning("The label %r among numbers is read as unlabelled.", gaps[0])
    return np.array([text not in ("", *gaps) for text in spellings])


def _roles(table: Table, at: int) -> np.ndarray:
    column = table.text(at)
    found = pc.index_in(pc.utf8_lower(column), pa.array(list(ROLES)))
    if (row := pc.index(pc.is_null(found), True).as_py()) >= 0:
        raise table.places.fault(
            row, f"has the split {column[row].as_py()[:60]!r}. Use train, val or test, or leave it empty."
        )
    return np.array(list(ROLES.values()))[found.to_numpy()]
