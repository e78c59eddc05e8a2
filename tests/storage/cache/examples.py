"""Graphs, an oracle for their spectra, and ways to run and harm things."""

import json
import sys
from functools import cache
from pathlib import Path

import numpy as np
from click.testing import CliRunner

from eigen_service.cli import main
from eigen_service.jobs.caching import spectrum_of
from eigen_service.request import Request
from eigen_storage.records.spectrum import end_sizes
from eigen_storage.store import open_store
from tests.storage.examples import random_graph

EIGEN_SERVICE = str(Path(sys.executable).with_name("eigen-service"))
GRAPH = random_graph(60)


@cache
def large_graph():
    """Just large enough for the iterative solver and the probe."""
    return random_graph(1200, name="large")


def ask(cache, k=8, graph=GRAPH, **settings):
    return spectrum_of(graph, Request(k, **settings), cache)


@cache
def _oracle(graph, operator):
    return np.linalg.eigvalsh(graph.operator(operator).toarray())


def assert_right(spectrum, k, graph=GRAPH):
    """Against dense LAPACK, and the operator itself."""
    matrix, exact = graph.operator(spectrum.operator), _oracle(graph, spectrum.operator)
    blocks = []
    for (side, end), expected in zip(spectrum.ends.items(), (exact[::-1], exact), strict=True):
        size, vectors = end_sizes(graph.nodes, k)[side], end.vectors[:, :].astype(float)
        np.testing.assert_allclose(end.values, expected[:size], atol=end.bound, rtol=0)
        if size < graph.nodes:
            np.testing.assert_allclose(end.next_value, expected[size], atol=end.bound, rtol=0)
        residuals = np.linalg.norm(matrix @ vectors - vectors * end.values, axis=0)
        assert residuals.max(initial=0) <= end.bound <= max(spectrum.tol, 1e-9)
        blocks.append(vectors)
    both = np.hstack(blocks)
    np.testing.assert_allclose(both.T @ both, np.eye(both.shape[1]), atol=1e-5)
    assert spectrum.k == k


def assert_right_store(address, k, graph=GRAPH):
    store = open_store(address)
    store.check()
    assert store.graph.fingerprint == graph.fingerprint
    assert_right(store.spectrum, k, graph)


def edge_file(folder, graph=GRAPH):
    """The graph as a SciPy matrix, which keeps its isolated nodes."""
    import scipy.sparse as sp

    sp.save_npz(path := folder / f"{graph.name}.npz", graph.adjacency)
    return path


def command(*arguments, code=0):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


def as_json(*arguments, code=0):
    return json.loads(command(*arguments, "--json", code=code).stdout)


def flip(place, name):
    content = bytearray(place.read(name))
    content[len(content) // 2] ^= 1
    place.write(name, bytes(content))


def cut(place, name):
    place.write(name, place.read(name)[:-1])


def delete(place, name):
    place.remove([name])


def snapshot(place):
    return {name: place.read(name) for name in place.files()}
