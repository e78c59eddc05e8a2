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
MIRRORED = 10
"""So many rows whose reverses are listed too suggest a list of both directions, like PyG's."""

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
    """pandas heads unnamed columns 0, 1, …, and very many lists start with the edge 0, 1.

    Above integers the two are the same bytes. But a list starts with that edge for a reason: it is sorted,
    or its nodes are numbered as they come. If the rows below do not carry on from it, the user is asked.
    """
    samples = [column[:SAMPLE].to_pylist() for column in below]
    unlike = [not any(re.fullmatch(r"-?\d+", value) for value in sample) for sample in samples]
    if all(unlike[:2]) or (any(unlike[2:]) and len(table) > 10):
        return True
    ends = below[:2]
    if not table.spreadsheet or _has_row("0", "1", *ends) or _has_row("1", "0", *ends):
        return False
    rows = list(zip(*samples[:2], strict=True))[:MIRRORED]
    carries_on = not {"0", "1", "2"}.isdisjoint(rows[0])
    both_ways = len(rows) == MIRRORED and all(_has_row(target, source, *ends) for source, target in rows)
    if both_ways or not carries_on:
        raise _undecided(table)
    log.warning(
        "%s is read as the edge from 0 to 1. If pandas wrote it as column names, give --header.",
        table.places(0).capitalize(),
    )
    return False


def _occurs(value: str, columns: list[pa.ChunkedArray]) -> bool:
    return any(pc.index(column, value).as_py() >= 0 for column in columns)


def _has_row(one: str, other: str, source: pa.ChunkedArray, target: pa.ChunkedArray) -> bool:
    return _occurs(other, [target.filter(pc.equal(source, one))])


def _undecided(table: Table) -> InputError:
    row = ", ".join(table.row(0))[:60]
    return table.places.fault(0, f"({row!r}) could be a header or an edge. Give --header or --no-header.")
