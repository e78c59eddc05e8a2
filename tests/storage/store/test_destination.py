"""What may be written where."""

import os
import shutil
import stat
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.sparse as sp
import zarr

from eigen_storage.errors import ResourceError, StoreError
from eigen_storage.records.graph import Splits
from eigen_storage.store import check_destination, open_store
from tests.storage.examples import random_graph, random_spectrum, save

GRAPH = random_graph()


def check(path, graph=GRAPH, **changes):
    return check_destination(
        path, graph, **{"operator": "gcn", "k": 4, "tol": 1e-5, "overwrite": False} | changes
    )


def snapshot(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def test_a_new_path_or_an_empty_folder_is_free(tmp_path):
    assert check(tmp_path) is None
    assert check(tmp_path / "a/b/eig.zarr") is None
    assert not any(tmp_path.iterdir())
    assert open_store(save(tmp_path / "a/b/eig.zarr")).graph.nodes == GRAPH.nodes


def test_the_same_result_is_success_and_is_left_alone(tmp_path):
    before = snapshot(save(tmp_path))
    assert check(tmp_path, replace(GRAPH, name="renamed")).path == tmp_path
    assert check(tmp_path, overwrite=True) is None
    assert snapshot(save(tmp_path, GRAPH, random_spectrum(GRAPH, seed=1))) == before


def test_any_k_that_gives_the_whole_spectrum_is_the_same_result(tmp_path):
    assert check(save(tmp_path, GRAPH, random_spectrum(GRAPH, k=20)), k=1024) is not None


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"k": 5}, "k=4"),
        ({"tol": 1e-6}, "tolerance 1e-05"),
        ({"operator": "sym"}, "operator gcn"),
        ({"graph": replace(GRAPH, adjacency=random_graph(seed=1).adjacency)}, "another graph"),
        ({"graph": replace(GRAPH, labels=GRAPH.labels[::-1])}, "labels"),
        ({"graph": replace(GRAPH, features=GRAPH.features + 1)}, "features"),
        ({"graph": replace(GRAPH, ids=np.arange(GRAPH.nodes) + 1)}, "ids"),
        ({"graph": replace(GRAPH, splits=Splits(*reversed(vars(GRAPH.splits).values())))}, "splits"),
    ],
)
def test_another_result_needs_overwrite(tmp_path, change, cause):
    save(tmp_path)
    with pytest.raises(StoreError, match=f"{cause}.*`overwrite=True`"):
        check(tmp_path, **change)
    assert check(tmp_path, **change, overwrite=True) is None


def test_sparse_features_of_another_width_are_another_result(tmp_path):
    narrow, wide = (replace(GRAPH, features=sp.eye_array(GRAPH.nodes, n, format="csr")) for n in (50, 60))
    assert check(save(tmp_path, narrow), narrow) is not None
    with pytest.raises(StoreError, match="features"):
        check(tmp_path, wide)


@pytest.mark.parametrize("mode", [0o700, 0o770])
def test_a_replaced_folder_keeps_its_permissions(tmp_path, mode):
    (out := tmp_path / "eig.zarr").mkdir()
    out.chmod(mode)
    for graph in (GRAPH, random_graph(7)):
        save(out, graph, overwrite=True)
        assert stat.S_IMODE(out.stat().st_mode) == mode


def test_another_group_does_not_inherit_the_old_ones_rights(tmp_path, monkeypatch):
    def refuse(*_):
        raise PermissionError

    tmp_path.chmod(0o750)
    monkeypatch.setattr(os, "chown", refuse)
    assert stat.S_IMODE(save(tmp_path).stat().st_mode) == 0o700


def test_new_labels_on_the_same_edges_reach_the_store(tmp_path):
    old = open_store(save(tmp_path))
    relabelled = replace(GRAPH, labels=GRAPH.labels[::-1])
    new = open_store(save(tmp_path, relabelled, old.spectrum, overwrite=True))
    assert new.fingerprint == old.fingerprint
    assert (new.graph.labels == relabelled.labels).all()
    assert (new.spectrum.top.vectors[:, :] == random_spectrum(GRAPH).top.vectors).all()


@pytest.mark.parametrize("name", ["zarr.json", "top/zarr.json", "bottom/vectors/c/0/0"])
def test_a_damaged_store_needs_overwrite(tmp_path, name):
    file = save(tmp_path) / name
    file.write_bytes(bytes(file.stat().st_size))
    with pytest.raises(StoreError, match=r"damaged.*--overwrite"):
        check(tmp_path)
    open_store(save(tmp_path, overwrite=True)).check()


def test_a_newer_store_needs_overwrite(tmp_path):
    root = zarr.open_group(save(tmp_path))
    root.attrs.update(format_version=2, files={**root.attrs["files"], "new-part": {}})
    (tmp_path / "new-part").touch()
    with pytest.raises(StoreError, match=r"newer release.*--overwrite"):
        check(tmp_path)
    open_store(save(tmp_path, overwrite=True)).check()


@pytest.mark.parametrize("name", ["file", "folder", "other.zarr"])
def test_what_is_not_a_store_is_never_replaced(tmp_path, name):
    (tmp_path / "folder").mkdir()
    (tmp_path / "folder/thesis.tex").write_text("precious")
    (tmp_path / "file").write_text("precious")
    zarr.create_group(tmp_path / "other.zarr").create_array("top/vectors", data=np.ones((3, 2)))
    before = snapshot(tmp_path)
    with pytest.raises(StoreError, match="not a store"):
        save(tmp_path / name, overwrite=True)
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize(
    "name", ["notes.txt", "top/vectors/plot.png", "mine/zarr.json", "graph/mine/zarr.json"]
)
def test_a_users_file_in_a_store_is_not_deleted(tmp_path, name):
    file = save(tmp_path) / name
    file.parent.mkdir(exist_ok=True)
    file.write_text("precious")
    assert check(tmp_path) is not None
    with pytest.raises(StoreError, match=name):
        save(tmp_path, overwrite=True)
    assert file.read_text() == "precious"


def test_any_graph_array_counts_as_a_damaged_stores_own(tmp_path):
    save(tmp_path, replace(GRAPH, class_names=np.array(["a", "b", "c"], object)))
    (tmp_path / "zarr.json").write_text("")
    open_store(save(tmp_path, overwrite=True)).check()


def test_a_link_to_a_store_stays_a_link(tmp_path):
    link = tmp_path / "link"
    link.symlink_to(save(tmp_path / "real"))
    save(link, random_graph(7), overwrite=True)
    assert link.is_symlink()
    assert open_store(tmp_path / "real").graph.nodes == 7


def test_places_that_cannot_be_written(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(StoreError, match="cannot be swapped"):
        check(".")
    (tmp_path / "file").touch()
    with pytest.raises(StoreError, match="not a writable folder"):
        check(tmp_path / "file/eig.zarr")
    monkeypatch.setattr("os.access", lambda *_: False)  # permissions do not stop root
    with pytest.raises(StoreError, match="not a writable folder"):
        check(tmp_path / "eig.zarr")


def test_too_little_disk(tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=10**6))
    graph = random_graph(2000)
    assert check(tmp_path, graph, k=10) is None
    with pytest.raises(ResourceError, match="about 16 MB of disk"):
        check(tmp_path, graph, k=1000)
