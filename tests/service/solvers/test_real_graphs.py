"""Graphs on which ARPACK and SLEPc report convergence and skip values."""

import numpy as np
import pytest

from eigen_service.certify.verification import verify
from eigen_service.pipeline.solving import solve
from eigen_service.request import Request
from eigen_storage.datasets import load_dataset
from eigen_storage.readers import read_graph
from tests.service.gallery import assert_right


@pytest.fixture(scope="module")
def named(real_data):
    return {name: load_dataset(name, real_data / "pyg") for name in ("cora", "citeseer", "texas")}


def copies(end, value):
    return np.count_nonzero(np.abs(end.values - value) < 1e-6)


def test_cora(spectrum_of, named):
    spectrum = spectrum_of(named["cora"], 256)
    assert copies(spectrum.top, 1) == 78
    assert_right(named["cora"], spectrum)


def test_citeseer(spectrum_of, named):
    spectrum = spectrum_of(named["citeseer"], 256)
    assert copies(spectrum.top, 1) == 256
    assert spectrum.top.next_value == 1
    assert spectrum.bottom.values[-1] == pytest.approx(-0.2488, abs=5e-5)
    assert_right(named["citeseer"], spectrum)


def test_texas_gives_its_whole_spectrum_once(spectrum_of, named):
    spectrum = spectrum_of(named["texas"], 1024)
    assert (len(spectrum.top.values), len(spectrum.bottom.values)) == (92, 91)
    assert_right(named["texas"], spectrum)


@pytest.mark.parametrize("settings", [{}, pytest.param({"ranks": 2}, marks=pytest.mark.slepc)], ids=str)
def test_github(real_data, settings):
    graph = read_graph(real_data / "graphs/github-musae/git_edges.csv")
    solution = solve(graph, Request(256, **settings))
    assert not solution.fallbacks
    assert copies(solution.spectrum.top, 5 / 6) >= 21
    assert solution.spectrum.top.values[-1] == pytest.approx(0.79175, abs=5e-6)
    verify(graph, solution.spectrum)


def test_new_york_roads(real_data):
    graph = read_graph(real_data / "graphs/road-NY/NY.gr.xz")
    spectrum = solve(graph, Request(64)).spectrum
    assert 1 - spectrum.top.values[[0, 1, 2, 63]] == pytest.approx(
        [0, 8.548e-7, 1.543e-6, 1.0855e-4], rel=4e-4
    )
    assert spectrum.top.bound < 1.2e-7
    assert spectrum.top.vectors.dtype == np.float64
    verify(graph, spectrum)
