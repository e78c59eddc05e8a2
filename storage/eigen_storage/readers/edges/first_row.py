"""Whether an edge list's first row, whose names are not the usual ones, is a header or an edge."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from eigen_storage.errors import InputError
from eigen_storage.readers.options import ReadOptions
from eigen_storage.readers.tables.numbers import is_number
from eigen_storage.readers.tables.table import FEW_ROWS, SAMPLE, Table


def starts_with_header(table: Table, options: ReadOptions) -> bool:
    """Raises where the rows below do not settle it."""
    first = [table.columns[at][0].as_py() for at in table.filled]
    if len(first) > 2 and not first[0] and all(first[1:]):
        return True  # above pandas' index
    if len(table) == 1 or len(first) < 2:
        return False
    below = [table.columns[at][1:] for at in table.filled]
    if first == [str(number) for number in range(len(first))]:
        return _are_column_numbers(table, below[0], below[1], options)
    if _may_be_counts(first, below[0], below[1]):
        raise _undecided(table)
    words = [end for end in first[:2] if not is_number(end)]
    if not words or not all(first[:2]):
        return False
    numeric = [all(map(is_number, column[:SAMPLE].to_pylist())) for column in below]
    if any(_occurs(word, *below[:2]) for word in words):
        return False
    if not any(map(is_number, first)) and any(numeric):
        return True
    # Names have few digits and no dicts beside them, and a lone word among numbers may be a title.
    coded = all(len(re.findall(r"\d", word)) > 1 for word in words)
    if (coded or any(map(is_number, first)) or first[-1].startswith("{")) and not all(numeric[:2]):
        return False
    raise _undecided(table)


def _are_column_numbers(
    table: Table, source: pa.ChunkedArray, target: pa.ChunkedArray, options: ReadOptions
) -> bool:
    """pandas heads unnamed columns 0, 1, …, and very many lists start with the edge 0, 1."""
    if not any(re.fullmatch(r"-?\d+", cell) for end in (source, target) for cell in end[:SAMPLE].to_pylist()):
        return True
    if table.separator in (" ", "\t") and (
        table.comments or all(_occurs(end, source, target) for end in "01")
    ):
        return False  # as SNAP's files are
    directions = ("01",) if options.bipartite else ("01", "10")
    again = any(_occurs(other, target.filter(pc.equal(source, one))) for one, other in map(tuple, directions))
    if again and options.weight is None:
        return False  # the graph is the same either way
    raise _undecided(table)


def _may_be_counts(first: list[str], source: pa.ChunkedArray, target: pa.ChunkedArray) -> bool:
    """`NODES EDGES` or `NODES NODES EDGES`: the rows below are as many, and the first ids no larger."""
    nodes, *_, edges = first
    if edges != str(len(source)) or (len(source) < FEW_ROWS and _occurs(edges, source, target)):
        return False
    ids = [nodes, *source[:SAMPLE].to_pylist(), *target[:SAMPLE].to_pylist()]
    return all(re.fullmatch("[0-9]{1,18}", each) for each in ids) and max(map(int, ids)) == int(nodes)


def _occurs(value: str, *columns: pa.ChunkedArray) -> bool:
    return any(pc.index(column, value).as_py() >= 0 for column in columns)


def _undecided(table: Table) -> InputError:
    row = ", ".join(table.row(0))[:60]
    return table.places.fault(
        0, f"({row!r}) could be a header or an edge. Give `header=True` or `header=False`."
    )
