"""Edge lists whose first row declares how many nodes and edges they have."""

import itertools
import re
from dataclasses import replace
from pathlib import Path

from eigen_storage.errors import InputError
from eigen_storage.readers.edges.listing import Edges, edges_of_columns
from eigen_storage.readers.options import ReadOptions
from eigen_storage.readers.tables.delimited import parse
from eigen_storage.readers.tables.layout import Layout, split
from eigen_storage.readers.tables.lines import read_blocks


def read_dimacs(path: Path, options: ReadOptions) -> Edges:
    """`c` comments, `p KIND NODES EDGES`, then `U V` (PACE), `e U V` or `a U V LENGTH`."""
    header = r"p\s+\w+\s+([0-9]{1,18})\s+([0-9]{1,18})"
    return _read(path, options, header, "a DIMACS or PACE header such as 'p tw NODES EDGES'", " ")


def read_graphs_jl(path: Path, options: ReadOptions) -> Edges:
    """The text format of Julia's Graphs.jl: `NODES,EDGES,u|d,NAME`, then `U,V`."""
    header = r"([0-9]{1,18}), *([0-9]{1,18}), *[ud],.*"
    return _read(path, options, header, "a Graphs.jl header such as 'NODES,EDGES,u,NAME'", ",")


def _read(path: Path, options: ReadOptions, header: str, expected: str, separator: str) -> Edges:
    first, others = read_blocks(path, options.encoding, comment_marks="c#%")
    head = first.head(2)
    if not (match := re.fullmatch(header, head[0].text.strip())):
        raise head[0].fault(f"is not {expected}.")
    nodes, declared = map(int, match.groups())
    fields = split(head[-1], separator)
    table, _ = parse(itertools.chain([first.without(1)], others), Layout(separator, len(fields)))
    if len(table) != declared:
        raise InputError(f"The header declares {declared:,} edges, but {len(table):,} follow. Is it cut off?")
    table = replace(table, columns=table.columns[fields[0] in ("a", "e") :])
    if len(table.columns) < 2 or fields[0] == "n":
        raise head[-1].fault("is not an edge.")
    return edges_of_columns(table, [0, 1], table.find(options.weight), options, [nodes])
