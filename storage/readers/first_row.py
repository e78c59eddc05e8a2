"""Whether an edge list's first row, whose names are not the usual ones, is a header or an edge."""

import logging
import re

import pyarrow as pa
import pyarrow.compute as pc

from storage.errors import InputError
from storage.readers.numbers import is_number
from storage.readers.table import Table

SAMPLE = 1000
"""The rows that show what kind of thing a column holds."""

log = logging.getLogger(__name__)


def starts_with_header(table: Table) -> bool:
    """Raises where the rows below do not settle it."""
    filled = [at for at in range(len(table.columns)) if not table.is_empty(at)]
    first = [table.columns[at][0].as_py() for at in filled]
    if len(first) > 2 and not first[0] and all(first[1:]):
        return True  # above pandas' index
    if len(table) == 1 or len(first) < 2:
        return False
    below = [table.columns[at][1:] for at in filled]
    if first == [str(number) for number in range(len(first))]:
        return _are_column_numbers(table, below)
    words = [end for end in first[:2] if not is_number(end)]
    if not words or not all(first[:2]) or any(_occurs(word, below[:2]) for word in words):
        return False
    numeric = [all(map(is_number, column[:SAMPLE].to_pylist())) for column in below]
    if not any(map(is_number, first)) and any(numeric):
        return True
    # Names have few digits and no dicts beside them, and a lone word among numbers may be a title.
    coded = all(len(re.findall(r"\d", word)) > 1 for word in words)
    if (coded or any(map(is_number, first)) or first[-1].startswith("{")) and not all(numeric[:2]):
        return False
    raise _undecided(table)


def _are_column_numbers(table: Table, below: list[pa.ChunkedArray]) -> bool:
    """pandas heads unnamed columns 0, 1, …, and very many lists start with the edge 0, 1."""
    samples = [column[:SAMPLE].to_pylist() for column in below]
    unlike = [not any(re.fullmatch(r"-?\d+", value) for value in sample) for sample in samples]
    if all(unlike[:2]) or (any(unlike[2:]) and len(table) > 10):
        return True
    if not table.spreadsheet or _has_edge("0", "1", *below[:2]):
        return False
    if not any(_occurs(node, below[:2]) for node in "012"):
        raise _undecided(table)
    log.warning(
        "%s is read as the edge from 0 to 1. If pandas wrote it as column names, give --header.",
        table.places(0).capitalize(),
    )
    return False


def _occurs(value: str, columns: list[pa.ChunkedArray]) -> bool:
    return any(pc.index(column, value).as_py() >= 0 for column in columns)


def _has_edge(one: str, other: str, source: pa.ChunkedArray, target: pa.ChunkedArray) -> bool:
    return any(_occurs(b, [target.filter(pc.equal(source, a))]) for a, b in ((one, other), (other, one)))


def _undecided(table: Table) -> InputError:
    row = ", ".join(table.row(0))[:60]
    return table.places.fault(0, f"({row!r}) could be a header or an edge. Give --header or --no-header.")
