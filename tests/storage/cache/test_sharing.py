"""Several users, and caches that cannot be written or reached."""

import os
import pickle
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import fsspec
import pytest

from eigen_service.request import Request
from eigen_storage.cache import open_cache, upkeep
from eigen_storage.errors import StoreError
from eigen_storage.system.places import folder as folders
from tests.programs import free_ports, unavailable
from tests.storage.cache.examples import GRAPH, ask, assert_right, assert_right_store, flip, snapshot
from tests.storage.examples import save

TEAM, ADA, BOB, EVE = 61000, 61001, 61002, 61003


@pytest.fixture
def team_folder(tmp_path):
    """Writable by the group, and readable by all. It has no setgid bit, which people forget."""
    if os.geteuid() != 0:
        unavailable("only root can act as other users")
    warm = open_cache(tmp_path)  # other users may not be able to import from this Python's folders
    for k in (4, 8, 8):
        ask(warm, k)
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        os.chown(folder, -1, TEAM)
        Path(folder).chmod(0o775)
        yield Path(folder)


@contextmanager
def acting_as(user, groups):
    """With a private primary group, and a umask that shares nothing."""
    before = os.umask(0o077), os.getgroups(), os.getegid()
    os.setgroups(groups)
    os.setegid(user)
    os.seteuid(user)
    try:
        yield
    finally:
        os.seteuid(0)
        os.umask(before[0])
        os.setgroups(before[1])
        os.setegid(before[2])


def test_users_of_one_group_share_a_folder(team_folder, caplog):
    cache = open_cache(team_folder)
    spectra = {k: ask(None, k).spectrum for k in (8, 16)}
    with acting_as(ADA, [TEAM]):
        cache.add(GRAPH, spectra[8], {})
    with acting_as(BOB, [TEAM]):
        assert ask(cache).status == "hit"
        cache.add(GRAPH, spectra[16], {})
    with acting_as(EVE, []):
        assert ask(cache, 16).status == "hit"
        with pytest.raises(StoreError, match=r"Could not remove.*Permission denied"):
            list(upkeep.remove(upkeep.to_prune(cache, max_bytes=0)))
    assert sorted(len(entry.hits) for entry in upkeep.entries(cache)) == [0, 1]
    with acting_as(ADA, [TEAM]):
        assert len(list(upkeep.remove(upkeep.to_prune(cache, max_bytes=0)))) == 2
    assert not cache.place.files()
    assert not caplog.records


def test_a_read_only_folder_serves_hits_and_loses_no_result(team_folder, caplog):
    cache = open_cache(team_folder)
    ask(cache)
    before = snapshot(cache.place)
    with acting_as(EVE, []):
        answers = ask(cache, 4), ask(cache, 12)
    assert [answer.status for answer in answers] == ["hit", "extended"]
    assert_right(answers[1].spectrum, 12)
    assert "not added to the cache" in caplog.text
    assert snapshot(cache.place) == before


def test_a_read_only_bucket_serves_hits_and_never_damage(s3, monkeypatch, caplog):
    url = s3.new_url()
    writable = open_cache(url)
    ask(writable)
    (entry,) = upkeep.entries(writable)
    for name, value in s3.reader.items():
        monkeypatch.setenv(name, value)
    cache = open_cache(url)
    assert ask(cache).status == "hit"
    flip(entry.place, "top/vectors/c/0/0")
    answer = ask(cache)
    assert answer.status == "miss"
    assert_right(answer.spectrum, 8)
    assert "not added to the cache" in caplog.text
    assert cache.place.files().keys() == {f"spectra-v1/{entry.key}/{entry.writer}/{x}" for x in entry.files}


def test_an_unreachable_cache_loses_no_result(s3, monkeypatch, caplog):
    monkeypatch.setitem(fsspec.config.conf, "s3", {"config_kwargs": {"retries": {"max_attempts": 0}}})
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://ada:hunter2@127.0.0.1:{free_ports(1)[0]}")
    assert_right(ask(open_cache(s3.new_url())).spectrum, 8)
    assert "Cannot read the cache" in caplog.text
    assert "hunter2" not in caplog.text


def test_a_cache_that_is_a_file_loses_no_result(tmp_path, caplog):
    (tmp_path / "file").write_text("precious")
    assert_right(ask(open_cache(tmp_path / "file")).spectrum, 8)
    assert "not added to the cache" in caplog.text
    assert (tmp_path / "file").read_text() == "precious"


def test_the_cache_leaves_room_for_the_store(tmp_path, monkeypatch, caplog):
    vectors = GRAPH.nodes * 16 * 4
    monkeypatch.setattr(
        shutil, "disk_usage", lambda _: SimpleNamespace(total=2 * vectors, free=1.9 * vectors)
    )
    cache = open_cache(tmp_path)
    assert_right(ask(cache).spectrum, 8)
    assert "of its disk are free" in caplog.text
    assert not upkeep.entries(cache)


def test_a_store_is_offered_the_entrys_blocks(tmp_path, monkeypatch):
    offered, clone = [], folders._clone
    monkeypatch.setattr(
        folders, "_clone", lambda source, to: offered.append(str(source)) or clone(source, to)
    )
    cache = open_cache(tmp_path / "cache")
    for name in ("miss.zarr", "hit.zarr"):
        assert_right_store(save(tmp_path / name, GRAPH, ask(cache).spectrum), 8)
    assert sorted(offered) == sorted(map(str, 2 * list(tmp_path.glob("cache/**/vectors/c/0/0"))))


def test_a_hit_imports_no_solver(tmp_path):
    ask(open_cache(tmp_path))
    script = (
        "import pickle, sys; from eigen_service.jobs import job;"
        "graph, request = pickle.load(sys.stdin.buffer);"
        "outcome = job.run(job.Job(lambda: graph, request, sys.argv[1] + '/eig.zarr', cache=sys.argv[1]));"
        "print(outcome.cache, {'numba', 'dask', 'torch', 's3fs'} & set(sys.modules))"
    )
    sent = pickle.dumps((GRAPH, Request(8)))
    assert subprocess.check_output([sys.executable, "-c", script, tmp_path], input=sent) == b"hit set()\n"
