"""Graphs from users' own files and Python objects. See docs/your-graph.md."""

from storage.readers.assembly import read_graph
from storage.readers.objects import as_graph
from storage.readers.options import ReadOptions

__all__ = ["ReadOptions", "as_graph", "read_graph"]
