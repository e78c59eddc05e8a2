"""A table with an edge in each row: which columns are its ends, and which its weight."""

import itertools
import re
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pyarrow.compute as pc

from storage.errors import InputError
from storage.readers.edges import Edges
from storage.readers.first_row import SAMPLE, starts_with_header
from storage.readers.ids import distinct, id_column
from storage.readers.networkx_attributes import with_attribute_columns
from storage.readers.numbers import NUMBER, is_number, read_numbers
from storage.readers.options import ReadOptions
from storage.readers.table import Table, key

END_NAMES = [
    *(
        (source + ending, target + ending)
        for ending in ("", "id", "node", "nodeid")
        for source, target in (("source", "target"), ("src", "dst"), ("from", "to"))
    ),
    ("node1", "node2"),
    ("id1", "id2"),
]
NAME_THE_ENDS = "Name the two columns of ids with --source-column and --target-column."


def is_edge_header(options: ReadOptions, names: list[str]) -> bool:
    keys = set(map(key, names))
    chosen = (options.source_column, options.target_column, options.weight)
    words = {key(name) for name in chosen if name and not name.isdecimal()} or {"weight"}
    return options.header is not False and (
        any(keys.issuperset(pair) for pair in END_NAMES) or (words <= keys and len(names) > 2)
    )


def edges_of_table(table: Table, options: ReadOptions) -> Edges:
    if table.names is None and (starts_with_header(table) if options.header is None else options.header):
        table = table.with_header()
    if not len(table):
        raise InputError("The file has a header but no edges, so it gives no nodes.")
    table = with_attribute_columns(table)
    weight = table.find(options.weight, ["weight"])
    ends = _chosen_ends(table, options) or _named_ends(table) or _leading_ends(table, weight)
    if len({*ends, weight}) < 3:
        raise InputError("The source, the target and the weight must be different columns, counted from 1.")
    _check_for_more_headers(table, ends)
    return edges_of_columns(table, ends, weight, options)


def edges_of_columns(table: Table, ends: list[int], weight: int | None, options: ReadOptions) -> Edges:
    with ThreadPoolExecutor() as pool:
        spellings, offsets = distinct(list(pool.map(partial(id_column, table), ends)))
    weights = None if weight is None else read_numbers(table, [weight], options.decimal)[:, 0]
    if weights is not None and (weights <= 0).any():
        row = int(np.argmax(weights <= 0))
        raise table.places.fault(row, f"has the weight {weights[row]:g}. Weights must be positive.")
    hint = " (--weight names a column of weights)" if weight is None else ""
    notes = table.notes_on([*ends, weight], hint)
    return Edges(spellings, offsets[: len(table)], offsets[len(table) :], weights, table.places, notes)


def _chosen_ends(table: Table, options: ReadOptions) -> list[int] | None:
    if options.source_column is None and options.target_column is None:
        return None
    sources, targets = zip(*END_NAMES, strict=True)
    source, target = table.find(options.source_column, sources), table.find(options.target_column, targets)
    if source is None or target is None:
        raise InputError(NAME_THE_ENDS)
    return [source, target]


def _named_ends(table: Table) -> list[int] | None:
    keys = set(table.keys)
    pair = next((pair for pair in END_NAMES if keys.issuperset(pair)), ())
    return [at for name in pair if (at := table.find(name)) is not None] or None


def _leading_ends(table: Table, weight: int | None) -> list[int]:
    """The first two columns, unless what is in them suggests that the ends are elsewhere."""
    width = len(table.columns)
    if width >= max(len(table), 4) and weight is None:
        raise InputError(
            f"With {len(table):,} rows and {width:,} columns this looks like a matrix, not one edge a row. "
            f"Save a matrix as .npy. Otherwise: {NAME_THE_ENDS}"
        )
    free = [at for at in range(width) if at != weight and not table.is_index(at) and not table.is_empty(at)]
    if len(free) < 2:
        raise table.places.fault(
            0, "does not have two ids with a comma, semicolon, tab or space between them."
        )
    samples = [table.text(at, SAMPLE).to_pylist() for at in free[:3]]
    joined = rf"{NUMBER}(?:[;\t ]|,(?!00?$)){NUMBER}.*"
    if table.names is None and any(re.fullmatch(joined, sample[0]) for sample in samples[:2]):
        raise table.places.fault(0, "mixes separators. Use one of comma, semicolon, tab or space.")
    if len(samples) == 3 and _alike(*samples[1:]) and (_counts_up(samples[0]) or not _alike(*samples[:2])):
        raise table.places.fault(
            0, f"may start with a row number or a time, in column {table.title(free[0])}. {NAME_THE_ENDS}"
        )
    return free[:2]


def _alike(one: list[str], other: list[str]) -> bool:
    """Whether two columns could hold ids of one kind: both words, or whole numbers of a similar size."""
    if not any(map(is_number, one + other)):
        return True
    if not all(re.fullmatch(NUMBER, value) and float(value).is_integer() for value in one + other):
        return False
    small, large = sorted(max(abs(float(value)) for value in sample) + 1 for sample in (one, other))
    return large < 1000 * small


def _counts_up(sample: list[str]) -> bool:
    if len(sample) < 2 or not all(map(str.isdecimal, sample)):
        return False
    return all(float(a) < float(b) for a, b in itertools.pairwise(sample))


def _check_for_more_headers(table: Table, ends: list[int]) -> None:
    """A row of units, or the header of a second file that was appended, would pass as an edge."""
    if table.names is None or table.places.lines is None:
        return
    source, target = (table.columns[at] for at in ends)
    names = [table.names[at] for at in ends]
    row = -1 if is_number(names[0]) else pc.index(source, names[0]).as_py()
    if row >= 0 and target[row].as_py() == names[1]:
        raise table.places.fault(row, "repeats the header. Delete it.")
    first, *others = zip(source[:SAMPLE].to_pylist(), target[:SAMPLE].to_pylist(), strict=True)
    if others and not any(map(is_number, first)) and all(map(is_number, itertools.chain(*others))):
        raise table.places.fault(
            0, "has words for ids above numbers, like a second header. Delete or move it."
        )
