"""Object stores other than S3 are read and never written. fsspec's `memory://` stands for them."""

import secrets

import fsspec
import pytest

from eigen_storage.cache import open_cache
from eigen_storage.errors import EigenError
from eigen_storage.store import open_store
from eigen_storage.system.places import locate
from tests.storage.cache.examples import GRAPH, as_json, ask, assert_right, command, edge_file, snapshot
from tests.storage.examples import random_graph, save

MEMORY = fsspec.filesystem("memory")


@pytest.fixture
def url():
    yield (url := f"memory://{secrets.token_hex(4)}")
    for name in MEMORY.find(url):
        MEMORY.rm_file(name)


@pytest.fixture
def store(url, tmp_path):
    MEMORY.put(str(save(tmp_path / "eig.zarr", GRAPH, ask(None).spectrum)), url, recursive=True)
    return url


def test_a_store_there_is_read_and_verified(store):
    assert_right(open_store(store).spectrum, 8)
    assert as_json("verify", store)["verified"]


def test_a_file_that_vanishes_from_a_listing_hides_no_other(store, monkeypatch):
    before, find = snapshot(locate(store)), type(MEMORY).find
    name = f"{MEMORY._strip_protocol(store)}/.upload/leases/given-up"
    lease = {name: {"name": name, "type": "file", "size": 0}}
    with monkeypatch.context() as patch:
        patch.setattr(type(MEMORY), "find", lambda *given, **options: lease | find(*given, **options))
        with pytest.raises(EigenError, match="another graph"):
            save(store, random_graph(7))
        assert locate(store).files().keys() == before.keys()
    assert snapshot(locate(store)) == before


@pytest.mark.parametrize("overwrite", [False, True])
def test_a_listing_that_fails_in_silence_costs_no_store(store, monkeypatch, overwrite):
    before = snapshot(locate(store))
    with monkeypatch.context() as patch:
        patch.setattr(type(MEMORY), "find", lambda *_, **__: {})
        with pytest.raises(EigenError, match="only read"):
            save(store, random_graph(7), overwrite=overwrite)
    assert snapshot(locate(store)) == before


def test_an_out_there_is_refused_before_solving(url, tmp_path):
    compute = ["compute", "--edges", edge_file(tmp_path), "--k", 4, "--cache", tmp_path / "cache"]
    assert "memory:// is only read" in command(*compute, "--out", url, code=1).output
    assert not (tmp_path / "cache").exists()
    assert not MEMORY.find(url)


def test_a_cache_there_serves_hits_and_loses_no_result(url, tmp_path, caplog):
    ask(open_cache(tmp_path))
    MEMORY.put(str(tmp_path), url, recursive=True)
    before = snapshot(locate(url))
    assert [ask(open_cache(url), k).status for k in (4, 12)] == ["hit", "extended"]
    assert "only read" in caplog.text
    assert "only read" in command("cache", "prune", "--cache", url, "--max-size", 0, code=1).output
    assert snapshot(locate(url)) == before
