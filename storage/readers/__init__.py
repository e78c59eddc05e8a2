"""Graphs from users' own files. See docs/data.md."""

from storage.readers.formats import read_graph

__all__ = ["read_graph"]
