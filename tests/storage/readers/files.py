"""Users' files, written for a test and read back."""

import re

import pytest

from eigen_storage.errors import InputError
from eigen_storage.readers import ReadOptions, read_graph

RING = "source,target\n0,1\n1,2\n2,3\n3,4\n4,5\n5,0\n"
LABELS = "id,label\n0,a\n1,a\n2,a\n3,b\n4,b\n5,b\n"


class Files:
    """A file is its text, a name and its text or bytes, or a name and a function that writes it."""

    def __init__(self, folder):
        self.folder = folder

    def write(self, file, name):
        name, content = file if isinstance(file, tuple) else (name, file)
        if callable(content):
            content(self.folder / name)
        else:
            (self.folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return self.folder / name

    def read(self, edges=RING, nodes=None, features=None, splits=(), **options):
        named = {"edges.csv": edges, "nodes.csv": nodes, "features.csv": features}
        paths = [file and self.write(file, name) for name, file in named.items()]
        return read_graph(*paths, ReadOptions(**options), [self.write(file, None) for file in splits])

    def refuse(self, cause, *files, **rest):
        with pytest.raises(InputError, match=".*".join(map(re.escape, cause.split("…")))) as error:
            self.read(*files, **rest)
        assert "\n" not in str(error.value)


def edges_of(graph):
    ids = range(graph.nodes) if graph.ids is None else graph.ids.tolist()
    return {(ids[a], ids[b]): weight for (a, b), weight in graph.adjacency.todok().items() if a < b}


def is_ring(graph, nodes):
    from scipy.sparse.csgraph import connected_components

    regular = graph.nodes == nodes and (graph.adjacency.sum(axis=0) == 2).all()
    return regular and graph.edges == nodes and connected_components(graph.adjacency)[0] == 1
