"""What every back end must get right."""

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from eigen_service.certify.verification import verify
from eigen_service.pipeline.solving import solve
from eigen_service.request import Request
from eigen_service.transforms import costs
from tests.service import gallery as g
from tests.service.gallery import assert_right

GRID = g.grid(50)
CASES = {
    "one node": (g.from_edges(1, []), 5),
    "two nodes": (g.path(2), 5),
    "two triangles": (g.union(g.cycle(3), g.cycle(3)), 3),
    "no edges": (g.from_edges(100, []), 50),
    "ends meet among small components": (g.union(*[g.path(3)] * 21), 30),
    "random": (g.random_graph(700, 0), 40),
    "random, k=1": (g.random_graph(700, 0), 1),
    "weights over many magnitudes": (g.random_graph(700, 1, weighted=True), 20),
    "k near half of n": (g.random_graph(900, 2), 290),
    "tree": (g.random_graph(900, 3, degree=2), 60),
    "more repeats than a panel": (g.with_repeats(g.random_graph(500, 4), g.path(5), 40), 60),
    "clusters that are barely joined": (g.barely_joined(40, 15, 1e-20), 1),
    "forest": (g.union(*(g.random_graph(4, seed, 2) for seed in range(200))), 2),
    "weights near underflow": (g.from_matrix(1e-310 * g.random_graph(520, 0).adjacency), 4),
    "hypercube": (g.hypercube(10), 70),
    "ends meet inside a large component": (g.rook(26), 60),
    "several large components": (
        g.union(g.random_graph(600, 5), g.cycle(520), g.random_graph(560, 6, 8)),
        24,
    ),
    "equal large components": (g.union(*[g.random_graph(520, 7)] * 3, g.star(9), g.from_edges(2, [])), 16),
    "more components than k": (g.union(g.random_graph(600, 8), *[g.path(2)] * 30), 10),
    "twins of both kinds": (
        g.with_repeats(g.with_repeats(g.random_graph(600, 9), g.star(6), 3), g.complete(5), 3),
        40,
    ),
}


@pytest.mark.parametrize("operator", ["gcn", "sym"])
@pytest.mark.parametrize("case", CASES)
def test_agrees_with_dense_lapack(spectrum_of, case, operator):
    graph, k = CASES[case]
    spectrum = spectrum_of(graph, k, operator=operator)
    assert_right(graph, spectrum)
    verify(graph, spectrum)


@pytest.mark.parametrize("case", CASES)
def test_blocks_of_two_panels_agree_with_dense_lapack(monkeypatch, case):
    monkeypatch.setattr(costs, "MANY_PAIRS", 0)
    graph, k = CASES[case]
    solution = solve(graph, Request(k, solver="block"))
    assert not solution.fallbacks
    assert_right(graph, solution.spectrum)


@settings(max_examples=12, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    seed=st.integers(0, 2**16),
    motif=st.integers(2, 7),
    copies=st.integers(2, 40),
    clones=st.integers(0, 3),
    k=st.integers(1, 80),
    operator=st.sampled_from(["gcn", "sym"]),
)
def test_planted_repeats(spectrum_of, seed, motif, copies, clones, k, operator):
    planted = g.with_repeats(g.random_graph(560, seed, 3), g.random_graph(motif, seed, 2), copies)
    graph = g.union(planted, *[g.random_graph(20, seed)] * clones)
    assert_right(graph, spectrum_of(graph, k, operator=operator))


@pytest.mark.parametrize("tol", [1e-2, 1e-6, 1e-9])
def test_tolerance_sets_bound_and_precision(spectrum_of, tol):
    graph = g.random_graph(700, 0)
    spectrum = spectrum_of(graph, 20, tol=tol)
    assert_right(graph, spectrum)
    assert spectrum.top.vectors.dtype == (np.float64 if tol == 1e-9 else np.float32)


def test_cycle_has_each_value_twice(spectrum_of):
    graph = g.cycle(2000)
    spectrum = spectrum_of(graph, 5)
    assert_right(graph, spectrum, np.sort((1 + 2 * np.cos(2 * np.pi * np.arange(2000) / 2000)) / 3))
    assert spectrum.top.bound < 1e-7


def test_star_and_complete_graph(spectrum_of):
    star, complete = g.star(5000), g.complete(1000)
    assert_right(star, spectrum_of(star, 300), np.array([1 / 5000 - 0.5, *[0.5] * 4998, 1]))
    assert_right(complete, spectrum_of(complete, 300), np.array([*[0] * 999, 1]))


def test_bipartite_grid_reaches_minus_one(spectrum_of):
    spectrum = spectrum_of(GRID, 12, operator="sym")
    assert_right(GRID, spectrum)
    assert -1 <= spectrum.bottom.values[0] < -1 + 1e-7


def test_small_graphs_by_hand(spectrum_of):
    def whole(graph, **settings):
        spectrum = spectrum_of(graph, 1024, **settings)
        return [*spectrum.top.values, *spectrum.bottom.values[::-1]]

    assert whole(g.union(g.cycle(3), g.cycle(3))) == pytest.approx([1, 1, 0, 0, 0, 0], abs=1e-12)
    assert whole(g.from_edges(100, [])) == [1] * 100
    assert whole(g.from_edges(3, [(0, 1), (1, 2)])) == pytest.approx([1, 1 / 2, -1 / 6])
    assert whole(g.from_edges(3, [(0, 1), (1, 0), (0, 1), (2, 1), (2, 2)])) == pytest.approx(
        [1, 1 / 2, -1 / 6]
    )
    assert whole(g.from_edges(3, [(0, 1)]), operator="sym") == pytest.approx([1, 0, -1])


def test_repeats_exactly(spectrum_of):
    graph, k = CASES["more repeats than a panel"]
    first, second = spectrum_of(graph, k), spectrum_of(graph, k)
    for side, end in first.ends.items():
        np.testing.assert_array_equal(end.vectors[:, :], second.ends[side].vectors[:, :])


def test_signs_do_not_depend_on_the_solver(spectrum_of):
    graph = g.path(600)  # symmetric, so half of the vectors have two largest entries of opposite sign
    vectors = spectrum_of(graph, 8).top.vectors[:, :]
    expected = np.linalg.eigh(g.dense_operator(graph, "gcn"))[1][:, ::-1][:, :8]
    expected *= np.sign(np.random.default_rng(0).random(600) @ expected)
    np.testing.assert_allclose(vectors, expected, atol=1e-3)
    assert (vectors[:, 0] > 0).all()
