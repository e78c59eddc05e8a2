"""Small synthetic graphs and spectra for the storage tests."""

from pathlib import Path

import numpy as np
import psutil
import scipy.sparse as sp

from eigen_storage.records.graph import Graph, Splits, undirected
from eigen_storage.records.spectrum import Certificate, End, Spectrum, end_sizes
from eigen_storage.store import write_store


def random_graph(nodes=40, seed=0, **fields):
    rng = np.random.default_rng(seed)
    role = rng.integers(3, size=(2, nodes))
    defaults = {
        "name": "random",
        "features": rng.random((nodes, 5), np.float32),
        "labels": rng.integers(3, size=nodes),
        "splits": Splits(role == 0, role == 1, role == 2),
    }
    return Graph(undirected(nodes, *rng.integers(nodes, size=(2, 3 * nodes))), **defaults | fields)


def random_spectrum(graph, k=4, seed=0, dtype=np.float32):
    """Noise in the shape of a spectrum: the store keeps numbers, and does not judge them."""
    rng = np.random.default_rng(seed)
    top, bottom = (
        End(rng.random(size), rng.random((graph.nodes, size), dtype), 1e-6 * rng.random(size), 1e-5, 0.25)
        for size in end_sizes(graph.nodes, k).values()
    )
    return Spectrum("gcn", k, 1e-5, top, bottom, Certificate(1e-7, 1e-6), ("dense",))


def save(path, graph=None, spectrum=None, overwrite=False):
    graph = graph or random_graph()
    write_store(
        path, graph, spectrum or random_spectrum(graph), provenance={"by": "test"}, overwrite=overwrite
    )
    return path


def assert_same_graph(found, expected):
    assert (found.name, found.metric, found.fingerprint) == (
        expected.name,
        expected.metric,
        expected.fingerprint,
    )
    assert sp.issparse(found.features) == sp.issparse(expected.features)
    np.testing.assert_equal(_plain(found), _plain(expected))


def dense(matrix):
    return matrix.toarray() if sp.issparse(matrix) else matrix


def _plain(graph):
    ids = None if graph.ids is None else graph.ids.tolist()
    return ids, dense(graph.features), graph.labels, graph.splits and vars(graph.splits)


def mapped_file(array):
    """The file that the system maps where this array lies, if any."""
    for each in psutil.Process().memory_maps(grouped=False):
        start, stop = (int(address, 16) for address in each.addr.split("-"))
        if start <= array.ctypes.data < stop:
            return Path(each.path)
    return None
