"""The certificate must refuse what is wrong, and the loop must repair what a solver skips."""

import logging
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from eigen_service import solvers
from eigen_service.certify import certificate
from eigen_service.certify.verification import verify
from eigen_service.linalg.layout import Stacked, stack_of
from eigen_service.pipeline.solving import solve
from eigen_service.request import Request
from eigen_service.solvers import block
from eigen_storage.errors import SolverError, StoreError
from eigen_storage.records.spectrum import residual_bound
from tests.service import gallery as g

GRAPH = g.with_repeats(g.random_graph(600, 0), g.path(5), 8)
PATH = g.path(3000)


@pytest.fixture(scope="module")
def longer():
    return {graph: solve(graph, Request(31, solver="dense")).spectrum for graph in (GRAPH, PATH)}


def without(spectrum, side, index):
    """A spectrum with one pair less at each end: at `side`, the pair at `index`. Otherwise flawless."""

    def shorter(end, index):
        keep = np.delete(np.arange(len(end.values)), index)
        following = end.values[-1] if index == len(keep) else end.next_value
        vectors = end.vectors[:, :][:, keep]
        bound = residual_bound(end.bound, abs(end.values[keep[0]] - following))
        return replace(end, values=end.values[keep], vectors=vectors, next_value=following, bound=bound)

    k = spectrum.k - 1
    ends = {name: shorter(end, index if name == side else k) for name, end in spectrum.ends.items()}
    return replace(spectrum, k=k, **ends)


@pytest.mark.parametrize("side", ["top", "bottom"])
@pytest.mark.parametrize("graph", [GRAPH, PATH], ids=["filtered", "crowded"])
def test_probe_catches_any_removed_pair(longer, graph, side):
    verify(graph, without(longer[graph], side, 30))
    for index in (0, 1, 2, 5, 11, 17, 28, 29):
        with pytest.raises(StoreError, match=f"the {side} end lacks an eigenvalue"):
            verify(graph, without(longer[graph], side, index))


def test_tiny_graphs_are_verified_exactly():
    pair = solve(g.path(2), Request(1, tol=1e-8)).spectrum
    assert all(verify(g.path(2), pair).worst_residual < 1e-15 for _ in range(100))
    with pytest.raises(StoreError, match="the top end lacks an eigenvalue"):
        verify(g.path(9), without(solve(g.path(9), Request(4)).spectrum, "top", 1))


def test_probe_catches_a_value_just_beyond_the_bound(longer):
    spectrum = longer[GRAPH]
    lowered = replace(spectrum.top, next_value=spectrum.top.next_value - 1.2 * spectrum.top.bound)
    with pytest.raises(StoreError, match="lacks an eigenvalue"):
        verify(GRAPH, replace(spectrum, top=lowered))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda end: {"values": end.values - 3e-5}, "residual"),
        (lambda end: {"values": end.values[::-1]}, "out of order"),
        (lambda end: {"vectors": end.vectors[:, :] * 1.001}, "orthonormal"),
        (lambda end: {"vectors": end.vectors[:, :] * np.nan}, "orthonormal"),
        (lambda end: {"vectors": end.vectors[:, :][::-1]}, "orthonormal|residual"),
        (lambda end: {"bound": 1e-3}, "too loose"),
        (lambda end: {"next_value": None}, "cut short"),
    ],
)
def test_verify_names_what_is_wrong(longer, change, message):
    spectrum = longer[GRAPH]
    with pytest.raises(StoreError, match=message):
        verify(GRAPH, replace(spectrum, top=replace(spectrum.top, **change(spectrum.top))))


def test_verify_refuses_mixed_neighbours_on_a_crowded_end(longer):
    spectrum = longer[PATH]
    vectors = spectrum.top.vectors[:, :].copy()
    vectors[:, 1:3] = vectors[:, 1:3] @ np.array([[1, 1], [1, -1]]) / np.sqrt(2)
    with pytest.raises(StoreError, match="the top bound is too loose"):
        verify(PATH, replace(spectrum, top=replace(spectrum.top, vectors=vectors, bound=1e-5)))


@pytest.mark.parametrize("error", [0, 3e-6, 8e-6, 1.2e-5, 1e-3])
def test_sketched_orthogonality_is_never_below_the_truth(error):
    vectors = np.linalg.qr(np.random.default_rng(0).standard_normal((2000, 600)))[0]
    vectors[:, 590] += error * vectors[:, 3]
    ends = [
        Stacked(stack_of(vectors[:, :300], np.float32), 300),
        Stacked(stack_of(vectors[:, 300:], float), 300),
    ]
    bound = certificate.orthogonality_bound(ends)
    assert error * 0.99 <= bound <= max(1.01 * error, 1e-5)


def test_only_suspect_vectors_are_compared_exactly(monkeypatch):
    vectors = np.linalg.qr(np.random.default_rng(0).standard_normal((2000, 600)))[0]
    vectors[:, 590] += 8e-6 * vectors[:, 3]
    compared, exact = [], certificate.orthogonality
    monkeypatch.setattr(
        certificate, "orthogonality", lambda *given: compared.extend(given[1]) or exact(*given)
    )
    assert certificate.orthogonality_bound([Stacked(stack_of(vectors, float), 600)]) == pytest.approx(8e-6)
    assert compared == [3, 590]


@pytest.mark.parametrize("operator", ["gcn", "sym"])
@pytest.mark.parametrize("width", [0.02, 0.03])
def test_values_closer_than_the_smallest_bound(operator, width):
    graph = g.gaussian_neighbours(1500, width)
    solution = solve(graph, Request(4, operator))
    assert not solution.fallbacks
    g.assert_right(graph, solution.spectrum)
    verify(graph, solution.spectrum)


def sabotage(monkeypatch, spoil):
    """Make `block` return spoil(its vectors)."""
    honest = block.solve

    def dishonest(problem):
        vectors = spoil(honest(problem)[:, :].copy())
        return Stacked(stack_of(vectors, vectors.dtype), vectors.shape[1])

    monkeypatch.setattr(block, "solve", dishonest)


@given(st.integers(0, 2**16))
def test_loop_finds_what_a_solver_skips(seed):
    rng = np.random.default_rng(seed)
    with pytest.MonkeyPatch.context() as patch:
        sabotage(patch, lambda u: u[:, rng.random(u.shape[1]) > (0.2 if u.shape[1] > 28 else 0)])
        solution = solve(GRAPH, Request(30, solver="block"))
    assert solution.spectrum.solvers == ("block",)
    g.assert_right(GRAPH, solution.spectrum)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda u: u[:, :0],
        lambda u: u[::-1],
        lambda u: u * np.nan,
        lambda u: 0 * u,
        lambda u: np.hstack([u, u[:, :1]]),
    ],
    ids=["nothing", "wrong", "nan", "zeros", "twice"],
)
def test_a_failing_solver_gives_way_and_says_so(monkeypatch, caplog, spoil):
    sabotage(monkeypatch, spoil)
    with caplog.at_level(logging.WARNING):
        solution = solve(GRAPH, Request(10, solver="block"))
    g.assert_right(GRAPH, solution.spectrum)
    assert "block" not in solution.spectrum.solvers
    assert solution.fallbacks[0].startswith("block gave up")
    assert solution.fallbacks[0] in caplog.text


def test_nothing_is_returned_when_every_solver_fails(monkeypatch):
    def failing(problem):
        raise SolverError("on purpose")

    monkeypatch.setattr(solvers, "load", lambda name: failing)
    with pytest.raises(
        SolverError, match=r"block gave up.*slepc gave up.*arpack gave up.*Nothing was stored"
    ):
        solve(GRAPH, Request(10, solver="block"))
