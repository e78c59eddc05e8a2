"""Edge lists whose first row declares their size, which shows whether any of the file is missing."""

import itertools
import re
from dataclasses import replace
from pathlib import Path

from storage.errors import InputError
from storage.readers.delimited import parse
from storage.readers.edge_table import edges_of_columns
from storage.readers.edges import Edges
from storage.readers.layout import Layout, split
from storage.readers.lines import read_blocks
from storage.readers.options import ReadOptions
from storage.readers.table import Table


def read_dimacs(path: Path, options: ReadOptions) -> Edges:
    """`c` comments, `p KIND NODES EDGES`, then `U V` (PACE), `e U V` or `a U V LENGTH`."""
    header = r"p\s+\w+\s+(\d+)\s+(\d+)"
    return _read(path, options, header, "a DIMACS or PACE header such as 'p tw NODES EDGES'", " ")


def read_graphs_jl(path: Path, options: ReadOptions) -> Edges:
    """The text format of Julia's Graphs.jl: `NODES,EDGES,u|d,NAME`, then `U,V`."""
    header = r"(\d+), *(\d+), *[ud],.*"
    return _read(path, options, header, "a Graphs.jl header such as 'NODES,EDGES,u,NAME'", ",")


def _read(path: Path, options: ReadOptions, header: str, expected: str, separator: str) -> Edges:
    first, others = read_blocks(path, options.encoding, comment_marks="c#%")
    head = first.head(2)
    if not (match := re.fullmatch(header, head[0].text.strip())):
        raise head[0].fault(f"is not {expected}.")
    nodes, declared = map(int, match.groups())
    fields = split(head[-1], separator)
    columns, places, _ = parse(itertools.chain([first.without(1)], others), Layout(separator, len(fields)))
    if (found := len(columns[0])) != declared:
        raise InputError(f"The header declares {declared:,} edges, but {found:,} follow. Is it cut off?")
    if not found:
        raise InputError("The file has no edges, so it gives no nodes.")
    table = Table(columns[fields[0] in ("a", "e") :], places=places)
    if len(table.columns) < 2 or fields[0] == "n":
        raise head[-1].fault("is not an edge.")
    edges = edges_of_columns(table, [0, 1], table.find(options.weight), options)
    if (unused := nodes - len(edges.spellings)) > 0:
        return replace(edges, notes=(*edges.notes, f"{unused:,} of the declared ids are in no edge"))
    return edges
