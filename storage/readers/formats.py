"""Choosing a reader by the file's suffix. A new format is one file and one line here."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from storage.errors import InputError
from storage.graph import Graph
from storage.readers.compression import without_compression_suffix
from storage.readers.edge_list import read_edge_list
from storage.readers.graphs_jl import read_graphs_jl
from storage.readers.pace import read_pace
from storage.readers.scipy_npz import read_scipy_npz

READERS: dict[str, Callable[[Path], Graph]] = {
    ".gr": read_pace,
    ".jlg": read_graphs_jl,
    ".lg": read_graphs_jl,
    ".npz": read_scipy_npz,
}


def read_graph(edges: Path | str) -> Graph:
    """The graph in a file, named after it. A file with no known suffix is read as an edge list."""
    path = Path(edges)
    plain = without_compression_suffix(path)
    try:
        return replace(READERS.get(plain.suffix.lower(), read_edge_list)(path), name=plain.stem)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error
