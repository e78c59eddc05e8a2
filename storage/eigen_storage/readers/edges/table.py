"""A table with an edge in each row."""

import itertools
import re
from dataclasses import replace
from functools import partial
from pathlib import Path

import pyarrow.compute as pc

from eigen_storage.errors import InputError
from eigen_storage.readers.edges.columns import are_separate, find_ends, find_weight, is_edge_header
from eigen_storage.readers.edges.first_row import starts_with_header
from eigen_storage.readers.edges.listing import Edges, edges_of_columns
from eigen_storage.readers.edges.networkx_attributes import with_attribute_columns
from eigen_storage.readers.opening import suffix
from eigen_storage.readers.options import ReadOptions
from eigen_storage.readers.tables import read_table
from eigen_storage.readers.tables.numbers import is_number
from eigen_storage.readers.tables.table import Table

KONECT = r"%\s*(sym|asym|bip)(?:\s+(\w+))?\s*"
COUNTS = r"%\s*([0-9]{1,18})\s+([0-9]{1,18})\s+([0-9]{1,18})\s*"
WITHOUT_WEIGHTS = (None, "unweighted", "positive")
"""KONECT's "positive" means that edges repeat, and a third column counts the repeats."""


def read_edge_table(path: Path, options: ReadOptions) -> Edges:
    if suffix(path) == ".json":
        raise InputError("Edges are not read from JSON. Save the graph as an edge list.")
    table = read_table(path, options.encoding, partial(is_edge_header, options))
    if table.comments and (declared := re.fullmatch(KONECT, table.comments[0].strip().lower())):
        return _konect(table, declared[1], declared[2], options)
    return edges_of_table(table, options)


def edges_of_table(table: Table, options: ReadOptions) -> Edges:
    if table.names is None and (
        starts_with_header(table, options) if options.header is None else options.header
    ):
        table = table.with_header()
    if not len(table):
        raise InputError("The file has a header but no edges, so it gives no nodes.")
    table = with_attribute_columns(table)
    weight = find_weight(table, options)
    ends = find_ends(table, weight, options)
    if len({*ends, weight}) < 3:
        raise InputError("The source, the target and the weight must be different columns, counted from 1.")
    _check_for_more_headers(table, ends)
    return edges_of_columns(
        table, ends, weight, replace(options, bipartite=are_separate(table, ends, options))
    )


def _konect(table: Table, kind: str, weighting: str | None, options: ReadOptions) -> Edges:
    """`% KIND WEIGHTING`, perhaps `% EDGES SOURCES TARGETS`, and then `U V WEIGHT TIME`."""
    if len(table.columns) < 2:
        raise table.places.fault(0, "is not an edge.")
    counts = re.fullmatch(COUNTS, table.comments[1].strip()) if len(table.comments) > 1 else None
    declared, *nodes = map(int, counts.groups()) if counts else [0]
    if len(table) < declared and weighting != "positive":
        raise InputError(f"The header declares {declared:,} edges, but {len(table):,} follow. Is it cut off?")
    weight = table.find(options.weight)
    if weight is None and weighting not in WITHOUT_WEIGHTS and len(table.columns) > 2:
        weight = 2
    bipartite = kind == "bip" if options.bipartite is None else options.bipartite
    as_declared = bipartite == (kind == "bip")
    return edges_of_columns(table, [0, 1], weight, replace(options, bipartite=bipartite), nodes * as_declared)


def _check_for_more_headers(table: Table, ends: list[int]) -> None:
    """A row of units, or the header of a second file that was appended, would pass as an edge."""
    if table.names is None or table.separator is None:
        return
    source, target = (table.columns[at] for at in ends)
    names = [table.names[at] for at in ends]
    row = -1 if is_number(names[0]) else pc.index(source, names[0]).as_py()
    if row >= 0 and target[row].as_py() == names[1]:
        raise table.places.fault(row, "repeats the header. Delete it.")
    first, *others = zip(*map(table.sample, ends), strict=True)
    if others and not any(map(is_number, first)) and all(map(is_number, itertools.chain(*others))):
        raise table.places.fault(
            0, "has words for ids above numbers, like a second header. Delete or move it."
        )
