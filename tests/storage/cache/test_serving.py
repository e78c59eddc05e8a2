"""A part of a cached spectrum is served only where it would pass a fresh solve's certificate."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from eigen_service.certify.verification import verify
from eigen_storage.cache import open_cache, serving
from eigen_storage.records.graph import Graph, undirected
from eigen_storage.records.spectrum import Certificate
from eigen_storage.store import open_store
from tests.storage.cache.examples import GRAPH, ask, assert_right
from tests.storage.examples import random_spectrum, save

TOLERANCES = st.sampled_from([1e-3, 1e-5, 1e-8])


@st.composite
def graphs(draw):
    """Few edges on few nodes: many repeated values, and ends that often meet."""
    nodes = draw(st.integers(1, 24))
    edges = draw(st.lists(st.tuples(*[st.integers(0, nodes - 1)] * 2), max_size=30))
    return Graph(undirected(nodes, *np.array(edges, int).reshape(-1, 2).T))


@settings(max_examples=40)
@given(
    graphs(), st.integers(1, 14), st.integers(1, 14), TOLERANCES, TOLERANCES, st.sampled_from(["gcn", "sym"])
)
def test_any_request_after_any_other_matches_a_fresh_solve(
    tmp_path_factory, graph, first_k, k, first_tol, tol, operator
):
    cache = open_cache(tmp_path_factory.mktemp("cache"))
    ask(cache, first_k, graph, tol=first_tol, operator=operator)
    served, fresh = (ask(each, k, graph, tol=tol, operator=operator) for each in (cache, None))
    assert fresh.status == "off"
    if k <= first_k and tol >= first_tol:
        assert served.status == "hit"
    assert_right(served.spectrum, k, graph)
    for side, end in served.spectrum.ends.items():
        assert end.bound <= fresh.spectrum.ends[side].bound * (1 + 1e-6)
    verify(graph, served.spectrum)


def stored(tmp_path, values, next_value, residual, dtype=np.float32, probed=True):
    """An entry with made-up values, whose bottom mirrors its top."""
    spectrum, values = random_spectrum(GRAPH, len(values), dtype=dtype), np.array(values)
    ends = {
        side: replace(
            end, values=s * values, next_value=s * next_value, residuals=np.full(len(values), residual)
        )
        for (side, end), s in zip(spectrum.ends.items(), (1, -1), strict=True)
    }
    spectrum = replace(spectrum, **ends, certificate=Certificate(1e-7, 1e-6 * probed))
    return open_store(save(tmp_path, GRAPH, spectrum)).spectrum


@pytest.mark.parametrize(("residual", "is_served"), [(5e-6, False), (5e-8, True)])
def test_the_bound_of_a_smaller_k_follows_the_spectrum(tmp_path, residual, is_served):
    entry = stored(tmp_path, [1, 1, 0.9999, 0.9], 0.8, residual)
    assert serving.answer(entry, 3, 1e-5).top.bound == 1e-5
    for k, next_value in ((1, 1), (2, 0.9999)):
        answer = serving.answer(entry, k, 1e-5)
        assert (answer is not None) == is_served
        if is_served:
            assert answer.bottom.bound == pytest.approx(1e-7)
            assert (answer.top.next_value, answer.bottom.next_value) == (next_value, -next_value)


@pytest.mark.parametrize("probed", [True, False])
def test_small_residuals_do_not_make_up_for_a_coarse_probe(tmp_path, probed):
    entry = stored(tmp_path, [1, 0.9, 0.8], 0.7, 1e-8, probed=probed)
    assert (serving.answer(entry, 3, 1e-6) is None) == probed
    assert serving.answer(entry, 2, 1e-6) is not None


def test_a_loose_request_gets_float32_from_a_float64_entry(tmp_path):
    cache = open_cache(tmp_path / "cache")
    assert ask(cache, tol=1e-8).spectrum.top.vectors.dtype == np.float64
    answer = ask(cache)
    spectrum = open_store(save(tmp_path / "eig.zarr", GRAPH, answer.spectrum)).spectrum
    assert (answer.status, spectrum.top.vectors.dtype) == ("hit", np.float32)
    assert verify(GRAPH, spectrum).worst_residual <= spectrum.top.residuals.min()
