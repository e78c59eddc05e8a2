"""The PACE challenge's `.gr` files: `c` comments, a header `p tw NODES EDGES`, then one edge a line."""

from pathlib import Path

from storage.graph import Graph
from storage.readers.counted import read_counted
from storage.readers.text import Text


def read_pace(path: Path) -> Graph:
    text = Text.read(path, comment=rb"c\b")
    return read_counted(text, r"p\s+\w+\s+(\d+)\s+(\d+)", "a PACE header such as 'p tw NODES EDGES'")
