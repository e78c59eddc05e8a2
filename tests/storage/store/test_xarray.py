"""xarray opens a store as it is."""

import shutil

import numpy as np
import pytest
import scipy.sparse as sp
import xarray as xr

from eigen_storage.records.packing import pack
from eigen_storage.store import open_store
from tests.storage.examples import random_graph, random_spectrum, save
from tests.storage.store.test_fixture import RING


@pytest.mark.parametrize(("nodes", "sparse"), [(1, False), (7, False), (40, True)])
def test_every_array_is_there_with_named_dimensions(tmp_path, nodes, sparse):
    features = np.random.default_rng(0).random((nodes, 5), np.float32).round()
    graph = random_graph(
        nodes,
        ids=np.array([f"é{i}" for i in range(nodes)], object),
        features=sp.csr_array(features) if sparse else features,
        class_names=np.array(["a", "b", "c"], object),
    )
    spectrum = random_spectrum(graph)  # with 1 or 7 nodes, the ends differ in size
    tree = xr.open_datatree(save(tmp_path, graph, spectrum), engine="zarr", consolidated=False)
    for name, array in pack(graph).items():
        assert tree[f"graph/{name}"].values.tolist() == array.tolist()
    assert tree["graph/labels"].dims == ("node",)
    for side, end in spectrum.ends.items():
        found = xr.open_zarr(tmp_path, group=side, consolidated=False)
        assert found["vectors"].dims == ("node", "pair")
        np.testing.assert_array_equal(found["vectors"] * found["values"], end.vectors * end.values)


def test_a_store_of_the_first_release_gets_its_names_when_it_is_written_again(tmp_path):
    old = open_store(path := shutil.copytree(RING, tmp_path / "eig.zarr"))
    save(path, old.graph, old.spectrum, overwrite=True)
    found = xr.open_zarr(path, group="top", consolidated=False)["vectors"]
    np.testing.assert_array_equal(found, open_store(RING).spectrum.top.vectors[:, :])
