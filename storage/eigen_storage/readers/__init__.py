"""Graphs from users' own files and Python objects. See docs/your-graph.md."""

from eigen_storage.readers.assembly import read_graph
from eigen_storage.readers.objects import as_graph
from eigen_storage.readers.options import ReadOptions

__all__ = ["ReadOptions", "as_graph", "read_graph"]
