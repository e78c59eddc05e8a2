"""`eigenpairs`, against dense LAPACK."""

import re
import subprocess
import sys
from itertools import product

import networkx as nx
import numpy as np
import pytest
import scipy.sparse as sp

import eigen_service
from eigen_service import EigenError, eigenpairs, open_store
from eigen_service.linalg import gpu
from eigen_service.pipeline import survey, tiny
from eigen_service.pipeline.solving import solve
from eigen_service.request import Request
from eigen_storage.cache import open_cache, upkeep
from eigen_storage.records.spectrum import SIDES, Spectrum, eigenspaces
from tests.service import gallery as g
from tests.storage.examples import save
from tests.torch_settings import DEFAULTS, SETTINGS, in_force

LARGE = g.with_repeats(g.random_graph(1200, 0), g.path(4), 6)
TINY = {
    "one node": g.from_edges(1, []),
    "two nodes": g.path(2),
    "no edges": g.from_edges(9, []),
    "two triangles": g.union(g.complete(3), g.complete(3)),
    "pieces": g.union(g.from_edges(2, []), g.cycle(6), g.random_graph(30, 1, weighted=True), g.star(5)),
    "barely joined": g.barely_joined(3, 12, 1e-18),
    "grid": g.grid(15),
}


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("EIGEN_CACHE", str(tmp_path / "cache"))
    return open_cache(tmp_path / "cache")


def assert_right_end(graph, result, side):
    end, exact = result.ends[side], g.dense_values(graph, result.operator)[:: -1 if side == "top" else 1]
    size, vectors = min(result.k, graph.nodes), end.vectors.astype(float)
    np.testing.assert_allclose(end.values, exact[:size], rtol=0, atol=end.bound)
    assert end.next_value == (pytest.approx(exact[size], abs=end.bound) if size < graph.nodes else None)
    residuals = np.linalg.norm(graph.operator(result.operator) @ vectors - vectors * end.values, axis=0)
    assert residuals.max() <= end.bound <= result.tol
    np.testing.assert_allclose(vectors.T @ vectors, np.eye(size), atol=1e-5)
    assert result.sides == (side,)
    assert result.top.vectors.size + result.bottom.vectors.size == vectors.size


@pytest.mark.parametrize("name", TINY)
def test_tiny_graphs(name, cache):
    graph = TINY[name]
    for k, operator in product((1, 4, 1000), ("gcn", "sym")):
        g.assert_right(graph, eigenpairs(graph.adjacency, k, operator=operator))
        for side in SIDES:
            assert_right_end(graph, eigenpairs(graph.adjacency, k, end=side, operator=operator), side)
    assert not cache.place.files()


@pytest.mark.parametrize("operator", ["gcn", "sym"])
def test_the_lean_path_agrees_with_the_pipeline(operator):
    graph = g.union(g.random_graph(20, 2), g.random_graph(40, 1, weighted=True))
    lean, main = eigenpairs(graph, 12, operator=operator), solve(graph, Request(12, operator)).spectrum
    np.testing.assert_allclose(lean.top.vectors, main.top.vectors[:, :], atol=1e-6)
    np.testing.assert_allclose(lean.bottom.vectors, main.bottom.vectors[:, :], atol=1e-6)
    assert (lean.top.bound, lean.top.vectors.dtype) == (main.top.bound, main.top.vectors.dtype)


@pytest.mark.parametrize(("shift", "stretch"), [(1e-4, 1), (0, 1 + 1e-6)], ids=["residuals", "lengths"])
def test_a_tiny_graph_is_certified_too(monkeypatch, shift, stretch):
    values, vectors = tiny.whole_spectrum(TINY["grid"], "gcn")
    monkeypatch.setattr(tiny, "whole_spectrum", lambda *_: (values - shift, vectors * stretch))
    with pytest.raises(EigenError, match="failed its certificate"):
        eigenpairs(TINY["grid"], 3)


@pytest.mark.parametrize("side", SIDES)
def test_one_end_is_searched_alone_and_cached(side, monkeypatch):
    searched, search = set(), survey.search
    monkeypatch.setattr(survey, "search", lambda task: searched.add(task.side) or search(task))
    results = [eigenpairs(LARGE, k, end=side) for k in (12, 12, 8, 24)]
    assert [result.cache for result in results] == ["miss", "hit", "hit", "extended"]
    assert searched == {side}
    np.testing.assert_array_equal(results[0].ends[side].vectors, results[1].ends[side].vectors)
    for result in results:
        assert_right_end(LARGE, result, side)


@pytest.mark.parametrize("side", SIDES)
def test_one_end_reaches_the_whole_spectrum(side):
    graph = g.union(g.random_graph(tiny.NODES, 0), g.star(9), g.from_edges(2, []))
    eigenpairs(graph, 1000)
    for k, status in ((200, "extended"), (1000, "extended"), (2000, "hit")):
        assert_right_end(graph, result := eigenpairs(graph, k, end=side, operator="gcn"), side)
        assert result.cache == status


def test_both_ends_serve_one_and_never_the_reverse(cache):
    eigenpairs(LARGE, 16, end="top")
    (alone,) = upkeep.entries(cache)
    assert upkeep.describe(alone)["ends"] == ["top"]
    # The first release takes a shelf by this name to hold both ends, and passes over all others.
    assert not re.fullmatch(r"[0-9a-f]{32}-[a-z]+", alone.key)
    both = eigenpairs(LARGE, 16)
    g.assert_right(LARGE, both)
    bottom = eigenpairs(LARGE, 10, end="bottom")
    assert (both.cache, bottom.cache) == ("miss", "hit")
    np.testing.assert_array_equal(bottom.bottom.vectors, both.bottom.vectors[:, :10])
    assert [fault for _, fault in upkeep.verify(cache)] == [None, None]


def test_the_result_is_a_spectrum_of_the_callers_own_arrays(tmp_path, capfd):
    for status in ("miss", "hit"):
        result = eigenpairs(LARGE.adjacency, 5, cache=tmp_path / "elsewhere")
        assert isinstance(result, Spectrum)
        assert (result.cache, type(result.top.vectors)) == (status, np.ndarray)
        g.assert_right(LARGE, result)
        result.top.vectors[:] = 0
    assert eigenpairs(LARGE, 5, cache=False).cache == "off"
    assert not (tmp_path / "cache").exists()
    assert capfd.readouterr() == ("", "")


def test_a_store_takes_both_ends_only(tmp_path):
    graph = TINY["grid"]
    g.assert_right(graph, open_store(save(tmp_path / "both", graph, eigenpairs(graph, 3))).spectrum)
    with pytest.raises(EigenError, match="single end"):
        save(tmp_path / "one", graph, eigenpairs(graph, 3, end="top"))


def test_every_kind_of_input_keeps_its_nodes():
    graph = nx.grid_2d_graph(3, 4)
    matrix = nx.to_scipy_sparse_array(graph)
    expected, edges = eigenpairs(graph, 3), np.array(matrix.nonzero())
    assert expected.ids.tolist() == list(graph)
    assert len(eigenspaces(expected.top.values, expected.top.bound)) == 4
    for other in (matrix, sp.triu(matrix), edges, edges.T, edges.T.tolist()):
        result = eigenpairs(other, 3)
        np.testing.assert_array_equal(result.top.vectors, expected.top.vectors)
        assert result.ids.tolist() == list(range(12))


@pytest.mark.parametrize(
    ("graph", "arguments", "cause"),
    [
        (LARGE, {"k": 0}, "`k` must be a whole number above 0, not 0"),
        (LARGE, {"k": 2.5}, "`k` must be a whole number"),
        (LARGE, {"tol": None}, "`tol` must be a number"),
        (LARGE, {"tol": 9e-10}, "`tol` must be a number from 1e-09 up"),
        (TINY["grid"], {"tol": 1e-12}, "`tol` must be a number from 1e-09 up"),
        (LARGE, {"end": "low"}, "`end` must be one of both, top, bottom"),
        (LARGE, {"operator": "rw"}, "`operator` must be one of"),
        (LARGE, {"memory": "8GB"}, "`memory` must be a number"),
        (LARGE, {"memory": 1000}, "Give it more with `memory`"),
        (LARGE, {"device": "cuda", "solver": "arpack"}, "device='cuda'"),
        (sp.csr_array([[0, 1], [2, 0]]), {}, "merge='sum'"),
        ("edges.csv", {}, "A str is not a graph"),
    ],
)
def test_errors_name_arguments(graph, arguments, cause):
    with pytest.raises(EigenError, match=cause) as error:
        eigenpairs(graph, **{"k": 2} | arguments)
    assert "--" not in str(error.value)


@pytest.mark.parametrize("name", ["float64", "default device", "autocast", "medium precision"])
def test_the_callers_settings_of_torch_do_not_reach_the_kernels_for_cards(monkeypatch, on_torch, name):
    seen, overlap = set(), gpu.TorchKernels.overlap
    monkeypatch.setattr(gpu.TorchKernels, "overlap", lambda *given: seen.add(in_force()) or overlap(*given))
    arguments = {"k": 4, "end": "top", "solver": "block", "cache": False}
    expected = eigenpairs(LARGE, **arguments)
    with SETTINGS[name]():
        before = in_force()
        result = eigenpairs(LARGE, **arguments)
        assert in_force() == before
    assert seen == {DEFAULTS}
    np.testing.assert_array_equal(result.top.vectors, expected.top.vectors)


def test_a_tiny_graph_imports_nothing_heavy():
    script = "import sys, eigen_service; eigen_service.eigenpairs([(0, 1), (1, 2), (2, 3)], 1)"
    script += "; print(*{'dask', 'numba', 'torch', 'zarr'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "\n"
    assert "eigenpairs" in dir(eigen_service)
    assert not hasattr(eigen_service, "eigenvalues")
