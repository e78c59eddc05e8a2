"""What is replaced stays as private as it was, and what is read-only is not replaced."""

import os
import stat
import struct
import sys

import pyarrow as pa
import pytest

from eigen_service.cli.plot import plot
from eigen_service.jobs.resuming import workspace_beside
from eigen_storage.errors import EigenError
from eigen_storage.store import chunks, open_store
from eigen_trainer.runs.tables import write_table
from tests.programs import unavailable
from tests.storage.examples import random_graph, random_spectrum, save
from tests.storage.store.test_crashes import with_side_effect
from tests.storage.store.test_destination import check, snapshot

ADA, TEAM = 61001, 61000
ACCESS_LIST = "system.posix_acl_access"


def mode_of(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.fixture(autouse=True)
def _usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


@pytest.fixture(params=["out.csv", "out.parquet", "out.svg"])
def out(request, tmp_path):
    (tmp_path / "outputs").mkdir()
    return tmp_path / "outputs" / request.param


@pytest.fixture
def write(tmp_path):
    def write(path):
        if path.suffix == ".svg":
            plot(open_store(save(tmp_path / "eig.zarr")), path, overwrite=True)
        else:
            write_table(pa.table({"id": [1]}), path)

    return write


def test_a_new_file_follows_the_umask_and_a_replaced_one_keeps_its_mode(out, write):
    write(out)
    assert mode_of(out) == 0o644
    for mode in (0o600, 0o664):
        out.write_text("old")
        out.chmod(mode)
        write(out)
        assert (mode_of(out), list(out.parent.iterdir())) == (mode, [out])
        assert out.read_bytes() != b"old"


def test_a_link_stays_and_its_target_is_written(out, write, tmp_path):
    (target := tmp_path / "target").write_text("old")
    out.symlink_to(target)
    write(out)
    assert out.readlink() == target
    assert target.read_bytes() != b"old"


def test_a_read_only_file_is_not_replaced(out, write):
    out.write_text("precious")
    out.chmod(0o444)
    with pytest.raises(EigenError, match="read-only"):
        write(out)
    assert out.read_text() == "precious"


def test_a_pipe_is_not_replaced(tmp_path, write):
    os.mkfifo(out := tmp_path / "out.csv")
    with pytest.raises(EigenError, match="device or pipe"):
        write(out)
    assert out.is_fifo()


def test_a_file_is_private_while_it_is_written_and_whole_after_a_failure(tmp_path, write, monkeypatch):
    def fail(table, partial):
        partial.write_text("half")
        raise OSError(f"mode {mode_of(partial):o}")

    (out := tmp_path / "out.csv").write_text("precious")
    out.chmod(0o600)
    monkeypatch.setattr("pyarrow.csv.write_csv", fail)
    with pytest.raises(OSError, match="mode 600"):
        write(out)
    assert snapshot(tmp_path) == {out: b"precious"}


def test_root_leaves_a_file_to_its_owner(tmp_path, write):
    if os.geteuid() != 0:
        unavailable("only root can give a file away")
    (out := tmp_path / "out.csv").touch(0o640)
    os.chown(out, ADA, TEAM)
    write(out)
    assert (out.stat().st_uid, out.stat().st_gid) == (ADA, TEAM)


@pytest.mark.skipif(sys.platform != "linux", reason="Linux's form of access lists")
def test_an_access_list_is_kept_and_none_is_inherited(tmp_path, write):
    """`setfacl -m u:ada:r` on a file of mode 600, which then shows as 640."""
    entries = [(0x01, 6, -1), (0x02, 4, ADA), (0x04, 0, -1), (0x10, 4, -1), (0x20, 0, -1)]
    for_ada = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)
    listed, plain = tmp_path / "listed.csv", tmp_path / "plain.csv"
    for out in (listed, plain):
        out.touch(0o640)
    os.setxattr(listed, ACCESS_LIST, for_ada)
    write(listed)
    assert os.getxattr(listed, ACCESS_LIST) == for_ada
    os.setxattr(tmp_path, "system.posix_acl_default", for_ada)
    write(plain)
    assert ACCESS_LIST not in os.listxattr(plain)


@pytest.mark.parametrize("protected", [".", "top", "zarr.json", "graph/labels/c/0"])
def test_a_read_only_store_is_served_and_not_replaced(tmp_path, protected):
    before = snapshot(store := save(tmp_path / "eig.zarr"))
    (store / protected).chmod(mode_of(store / protected) & ~0o222)
    assert check(store) is not None
    with pytest.raises(EigenError, match="read-only"):
        check(store, overwrite=True)
    with pytest.raises(EigenError, match="chmod -R u"):
        save(store, random_graph(7), overwrite=True)
    assert snapshot(tmp_path) == before


def test_a_store_that_is_protected_during_the_write_is_not_replaced(tmp_path):
    before, graph = snapshot(store := save(tmp_path / "eig.zarr")), random_graph(7)
    with pytest.raises(EigenError, match="read-only"):
        save(store, graph, with_side_effect(random_spectrum(graph), lambda: store.chmod(0o555)), True)
    assert snapshot(tmp_path) == before


def test_a_store_whose_files_are_private_stays_so_throughout(tmp_path, monkeypatch):
    store, graph, meanwhile = save(tmp_path / "eig.zarr"), random_graph(7), set()
    for path in (store, *store.rglob("*")):
        path.chmod(mode_of(path) & ~0o044)  # chmod -R go-r
    monkeypatch.setattr(chunks, "VECTOR_ROWS", 2)  # the new store has names that the old one lacks
    spectrum = with_side_effect(
        random_spectrum(graph), lambda: meanwhile.update(map(mode_of, tmp_path.glob(".*.partial")))
    )
    save(store, graph, spectrum, overwrite=True)
    assert {mode_of(path) for path in (store, *store.rglob("*"))} == {0o711, 0o600}
    assert meanwhile == {0o700}


def test_a_private_part_of_a_store_stays_private_and_the_rest_open(tmp_path):
    (save(store := tmp_path / "eig.zarr") / "graph").chmod(0o700)
    save(store, random_graph(7), overwrite=True)
    assert [mode_of(store / name) for name in (".", "top", "graph")] == [0o755, 0o755, 0o700]


def test_the_work_beside_a_private_store_is_private(tmp_path):
    (tmp_path / "eig.zarr").mkdir(0o700)
    with workspace_beside(tmp_path / "eig.zarr", "key") as workspace:
        assert workspace.folder.parent.stat().st_mode & 0o777 == 0o700
