"""A column of labels as classes."""

import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from eigen_storage.errors import InputError
from eigen_storage.readers.tables import ids
from eigen_storage.readers.tables.numbers import is_number
from eigen_storage.readers.tables.table import Table

FEW_CLASSES = 10
"""Up to so many, classes may be as small as they like."""
ANOTHER_COLUMN = "Choose the classes with `label_column`, or leave this column out with `ignore_columns`."


@dataclass(frozen=True, eq=False)
class Labels:
    classes: np.ndarray
    """Each row's, and -1 for none."""
    names: np.ndarray | None


def read_labels(table: Table, at: int, unlabelled: str | None) -> Labels | None:
    """Classes are ordered as ids are. None if no row has one."""
    spellings, offsets = ids.distinct([table.text(at)])
    texts: list[str] = spellings.to_pylist()
    column = f"Column {table.title(at)}"
    gaps = _gaps(texts, column, table) if unlabelled is None else _spelt_like(unlabelled, texts)
    given = np.array([text not in gaps and text != "" for text in texts])
    if not given.any():
        return None
    labels = [text for text, is_given in zip(texts, given, strict=True) if is_given]
    names, places = ids.in_order(pa.array(labels, pa.string()))
    classes = np.full(len(texts), -1)
    classes[given] = places
    if names.dtype == object and all(map(is_number, labels)):
        _refuse_fractions(labels, column)
    if len(names) > max(FEW_CLASSES, (labelled := int(given[offsets].sum())) / 2):
        raise InputError(
            f"{column} has {len(names):,} values for {labelled:,} nodes, like names or measurements and not "
            f"like classes. {ANOTHER_COLUMN}"
        )
    if unlabelled is None and names.dtype != object and len(names) > 2 and names[0] < 0 <= names[1]:
        raise _undecided(column, str(names[0]))
    ids.warn_of_slips(names, "labels")
    return Labels(
        classes[offsets], None if ids.unless_counting(names) is None else names.astype(str).astype(object)
    )


def _gaps(texts: list[str], column: str, table: Table) -> set[str]:
    words = {text for text in texts if text and not is_number(text)}
    if all(re.fullmatch(ids.MISSING, word) for word in words):
        return words
    if table.separator is None:  # a typed file has gaps of its own
        return set()
    gaps = {word for word in words if re.fullmatch(ids.NOT_AVAILABLE, word)}
    # NA may be North America, among other such codes or where an empty cell already means "unknown".
    if "NA" in gaps and ("" in texts or all(re.fullmatch("[A-Z]{2}", word) for word in words)):
        raise _undecided(column, "NA")
    return gaps


def _spelt_like(mark: str, texts: list[str]) -> set[str]:
    return {text for text in texts if re.fullmatch(rf"{re.escape(mark)}([.,]0*)?", text) and mark != "blank"}


def _refuse_fractions(labels: list[str], column: str) -> None:
    if fraction := next((text for text in labels if not float(text.replace(",", ".")).is_integer()), None):
        raise InputError(
            f"{column} holds real numbers such as {fraction[:60]}, and the trainer predicts classes. "
            f"{ANOTHER_COLUMN}"
        )


def _undecided(column: str, label: str) -> InputError:
    return InputError(
        f"{column} has the label {label}, which could be a class or mean 'unknown'. "
        f"Give `unlabelled={label!r}`, or `unlabelled='blank'` if it is a class."
    )
