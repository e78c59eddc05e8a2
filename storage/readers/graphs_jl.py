"""The text format of Julia's Graphs.jl: a header `NODES,EDGES,u|d,NAME`, then one edge a line."""

from pathlib import Path

from storage.graph import Graph
from storage.readers.counted import read_counted
from storage.readers.text import Text


def read_graphs_jl(path: Path) -> Graph:
    header = r"(\d+), *(\d+), *[ud],.*"
    return read_counted(Text.read(path), header, "a Graphs.jl header such as 'NODES,EDGES,u,NAME'")
