"""D - A through every solver and entry, against dense LAPACK and closed forms."""

from dataclasses import replace

import numpy as np
import pytest
from click.testing import CliRunner

import eigen_trainer
from eigen_service import InputError, StoreError, eigenpairs, open_store
from eigen_service.certify.verification import verify
from eigen_service.cli import main
from eigen_service.pipeline.solving import solve
from eigen_service.request import Request
from tests.service import gallery as g

MIXED = g.union(
    g.with_repeats(g.with_repeats(g.random_graph(520, 9), g.star(6), 3), g.complete(5), 3),
    g.random_graph(20, 0, weighted=True),
    g.from_edges(2, []),
)


def test_every_solver_agrees_with_dense_lapack(spectrum_of):
    g.assert_right(MIXED, spectrum_of(MIXED, 8, operator="laplacian"))


def test_a_crowded_end_has_its_closed_form():
    graph = g.cycle(1500)
    spectrum = solve(graph, Request(4, "laplacian")).spectrum
    g.assert_right(graph, spectrum, np.sort(2 - 2 * np.cos(2 * np.pi * np.arange(1500) / 1500)))
    assert spectrum.bottom.bound < 1e-7


@pytest.mark.parametrize(("weight", "tol"), [(1, 1e-9), (1e-12, 1e-5), (1e12, 1e-5)])
def test_the_bound_follows_the_weights(weight, tol):
    graph = g.from_matrix(weight * g.random_graph(520, 0).adjacency)
    spectrum = solve(graph, Request(5, "laplacian", tol, "block")).spectrum
    g.assert_right(graph, spectrum)
    verify(graph, spectrum)
    assert spectrum.top.bound <= max(tol * min(20 * weight, 1), 20e-12 * weight)


@pytest.mark.parametrize("graph", [g.from_edges(1, []), g.from_edges(5, []), g.union(g.star(6), g.cycle(5))])
def test_tiny_graphs_on_both_paths(graph):
    for k in (1, 3, 99):
        g.assert_right(graph, solve(graph, Request(k, "laplacian")).spectrum)
        for end in ("both", "top", "bottom"):
            g.assert_right(graph, eigenpairs(graph, k, end=end, operator="laplacian"))


def test_the_cache_serves_and_extends_it(tmp_path):
    requests = [(8, 1e-9, "both", "miss"), (5, 1e-5, "bottom", "hit"), (12, 1e-5, "top", "extended")]
    for k, tol, end, status in requests:
        found = eigenpairs(MIXED, k, end=end, operator="laplacian", tol=tol, solver="block", cache=tmp_path)
        g.assert_right(MIXED, found)
        assert found.cache == status


@pytest.mark.parametrize("side", ["top", "bottom"])
def test_verify_finds_a_missing_pair(side):
    whole = solve(MIXED, Request(9, "laplacian")).spectrum
    ends = {}
    for name, end in whole.ends.items():
        kept = np.delete(np.arange(9), 4 if name == side else 8)
        following = end.next_value if name == side else end.values[8]
        fields = {"values": end.values[kept], "vectors": end.vectors[:, :][:, kept], "next_value": following}
        ends[name] = replace(end, residuals=end.residuals[kept], **fields)
    with pytest.raises(StoreError, match=f"the {side} end lacks an eigenvalue"):
        verify(MIXED, replace(whole, k=8, **ends))


def test_the_command_stores_it_and_the_trainer_refuses_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savetxt("edges.txt", np.transpose(g.cycle(12).adjacency.nonzero()), "%d")
    compute = "compute --edges edges.txt --k 3 --operator laplacian --no-cache"
    for line in (compute, "verify eig.zarr", "info eig.zarr", "plot eig.zarr --out eig.svg"):
        assert (result := CliRunner().invoke(main, line.split())).exit_code == 0, result.output
    g.assert_right(g.cycle(12), open_store("eig.zarr").spectrum)
    with pytest.raises(InputError, match="need the operator gcn or sym"):
        eigen_trainer.fit("eig.zarr")


def test_weights_that_overflow_are_refused():
    with pytest.raises(InputError, match="too large"):
        eigenpairs(1e308 * g.path(3).adjacency, 1, operator="laplacian")
