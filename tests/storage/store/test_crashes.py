"""Whenever a writer dies or fails, the path holds the old store or the new one."""

import os
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from eigen_storage.errors import ResourceError, StoreError
from eigen_storage.store import open_store
from eigen_storage.system.files import publishing
from tests.storage.examples import random_graph, random_spectrum, save

OLD, NEW = 10, 20
"""Node counts that tell the two stores apart."""


def run_writer(*arguments):
    command = [sys.executable, "-m", "tests.storage.store.doomed_writer", *map(str, arguments)]
    return subprocess.run(command, cwd=Path(__file__).parents[3], capture_output=True, text=True, check=False)


def nodes_in(path):
    store = open_store(path)
    store.check()
    return store.graph.nodes


@pytest.mark.parametrize(
    ("moment", "swap", "survivor"),
    [
        ("chunk", "exchange", OLD),
        ("publish", "exchange", OLD),
        ("clean-up", "exchange", NEW),
        ("between-renames", "renames", OLD),
        ("clean-up", "renames", NEW),
    ],
)
def test_kill_9(tmp_path, moment, swap, survivor):
    path = save(tmp_path / "eig.zarr", random_graph(OLD))
    assert run_writer(path, NEW, moment, swap).returncode == -signal.SIGKILL
    assert any(tmp_path.glob(".eig.zarr.*"))
    assert nodes_in(path) == survivor
    save(path, random_graph(30), overwrite=True)
    assert list(tmp_path.iterdir()) == [path]


def test_a_killed_first_write_leaves_no_store(tmp_path):
    assert run_writer(tmp_path / "eig.zarr", NEW, "publish", "exchange").returncode == -signal.SIGKILL
    assert not (tmp_path / "eig.zarr").exists()


def with_side_effect(spectrum, effect):
    """The spectrum, with `effect` called in the middle of writing it."""
    array = spectrum.bottom.vectors

    class Lazy:
        shape, dtype = array.shape, array.dtype

        def __getitem__(self, tile):
            effect()
            return array[tile]

    return replace(spectrum, bottom=replace(spectrum.bottom, vectors=Lazy()))


def test_a_full_disk_loses_nothing(tmp_path):
    def fill():
        raise OSError(28, os.strerror(28))

    path, graph = save(tmp_path / "eig.zarr", random_graph(OLD)), random_graph(NEW)
    with pytest.raises(ResourceError, match="No space left"):
        save(path, graph, with_side_effect(random_spectrum(graph), fill), overwrite=True)
    assert nodes_in(path) == OLD
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("exchange", [True, False])
def test_a_racing_writer(tmp_path, monkeypatch, exchange):
    if not exchange:
        monkeypatch.setattr(publishing, "_exchange", lambda *_: False)
    path, graph = tmp_path / "eig.zarr", random_graph(NEW)
    raced = with_side_effect(random_spectrum(graph), lambda: save(path, random_graph(OLD), overwrite=True))
    with pytest.raises(StoreError, match="another graph"):
        save(path, graph, raced)
    assert nodes_in(path) == OLD
    assert nodes_in(save(path, graph, raced, overwrite=True)) == NEW
    assert list(tmp_path.iterdir()) == [path]


def test_another_hosts_folder_is_cleared_only_when_old(tmp_path):
    recent, old, unrelated = (
        tmp_path / f".eig.zarr.{rest}"
        for rest in ("far.1.0000000a.partial", "far.1.0000000b.partial", "backup")
    )
    for folder in (recent, old, unrelated):
        folder.mkdir()
    for folder in (old, unrelated):
        os.utime(folder, (0, 0))
    assert {save(tmp_path / "eig.zarr"), recent, unrelated} == set(tmp_path.iterdir())
