"""A cache stops growing before it fills a disk, and removes nothing by itself."""

import re
import shlex
import shutil
from types import SimpleNamespace

import pytest

from eigen_storage.cache import cache as caches
from eigen_storage.cache import open_cache, room, upkeep
from eigen_storage.system.places import Folder
from tests.storage.cache.examples import (
    as_json,
    ask,
    assert_right,
    assert_right_store,
    command,
    edge_file,
    snapshot,
)
from tests.storage.examples import random_graph

OTHER = random_graph(60, seed=1, name="other")


@pytest.fixture
def default(tmp_path, monkeypatch):
    """The default cache, with one entry."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "my home"))
    monkeypatch.setattr(room, "COUNTING_SHARE", 1)
    ask(cache := open_cache())
    return cache


def advice(text):
    return shlex.split(re.search(r"`eigen-service (cache prune.*)`", text)[1].replace("SIZE", "0"))


def test_past_its_bound_the_default_cache_serves_and_takes_no_more(default, tmp_path):
    with (upkeep.entries(default)[0].place.path / "top/vectors/c/0/1").open("wb") as file:
        file.truncate(20 * 10**9)  # a sparse file, which takes no disk
    before = default.place.files()
    compute = ["compute", "--edges", edge_file(tmp_path, OTHER), "--k", 8, "--overwrite", "--out"]
    said = command(*compute, tmp_path / "eig.zarr").stderr
    assert "bound of 20 GB" in said
    assert_right_store(tmp_path / "eig.zarr", 8, OTHER)
    assert default.place.files() == before
    assert ask(default).status == "hit"
    assert "20.0 GB of at most 20.0 GB" in command("cache", "ls").stdout
    command(*advice(said))
    assert [as_json(*compute, tmp_path / "eig.zarr")["cache"] for _ in range(2)] == ["miss", "hit"]


def test_a_cache_that_was_named_has_no_bound(default, monkeypatch):
    monkeypatch.setattr(caches, "DEFAULT_BOUND", 1)
    assert [ask(open_cache(), graph=OTHER).status for _ in range(2)] == ["miss", "miss"]
    assert [ask(open_cache(str(default)), graph=OTHER).status for _ in range(2)] == ["miss", "hit"]


@pytest.mark.parametrize(
    ("total", "free", "entries"), [(100, 4, 1), (100, 6, 2), (9000, 19, 1), (9000, 21, 2)]
)
def test_a_nearly_full_disk_gets_no_entry(default, monkeypatch, caplog, total, free, entries):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(total=total * 1e9, free=free * 1e9))
    before = snapshot(default.place)
    assert_right(ask(default, graph=OTHER).spectrum, 8, OTHER)
    assert len(upkeep.entries(default)) == entries
    assert before.items() <= snapshot(default.place).items()
    if entries == 1:
        assert len(as_json(*advice(caplog.text))["removed"]) == 1


def test_many_entries_in_a_row_are_counted_without_a_listing_for_each(tmp_path, monkeypatch):
    listings = []
    monkeypatch.setattr(room, "COUNTING_SHARE", 1e-12)
    monkeypatch.setattr(Folder, "files", lambda self: listings.append(self) or {})
    for _ in range(10):
        room.reserve(Folder(tmp_path), 10, bound=100)
    with pytest.raises(OSError, match="bound"):
        room.reserve(Folder(tmp_path), 10, bound=100)
    assert len(listings) == 1
