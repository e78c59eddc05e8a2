"""A store that format version 1 wrote. It is never made again: every later release must read it."""

import shutil
from pathlib import Path

import numpy as np
import zarr

from eigen_storage.store import FORMAT_VERSION, check_destination, open_store

FIXTURES = Path(__file__).parent / "fixtures"
RING = FIXTURES / "v1"
"""A cycle of six nodes, with k=2."""


def test_the_current_version_has_a_fixture():
    assert open_store(FIXTURES / f"v{FORMAT_VERSION}").summary()["format_version"] == FORMAT_VERSION


def test_version_1_is_read():
    store = open_store(RING)
    store.check()
    graph, spectrum = store.graph, store.spectrum
    assert graph.fingerprint == store.fingerprint
    assert graph.ids.tolist() == ["a", "b", "c", "d", "e", "é"]
    assert graph.class_names[graph.labels[:2]].tolist() == ["even", "odd"]
    assert graph.features.tolist() == np.arange(12).reshape(6, 2).tolist()
    assert graph.splits.test.tolist() == [[False] * 4 + [True] * 2]
    for end, values in ((spectrum.top, [1, 2 / 3, 2 / 3]), (spectrum.bottom, [-1 / 3, 0, 0])):
        np.testing.assert_allclose([*end.values, end.next_value], values, atol=1e-12)
        vectors = end.vectors[:, :]
        np.testing.assert_allclose(graph.operator("gcn") @ vectors, vectors * end.values, atol=1e-6)
    assert (zarr.open(RING, mode="r")["top/vectors"][:] == spectrum.top.vectors[:, :]).all()


def test_version_1_counts_as_the_same_result_and_can_be_replaced(tmp_path):
    path = shutil.copytree(RING, tmp_path / "eig.zarr")
    graph, request = open_store(path).graph, {"operator": "gcn", "k": 2, "tol": 1e-5}
    assert check_destination(path, graph, **request, overwrite=False) is not None
    assert check_destination(path, graph, **request, overwrite=True) is None
