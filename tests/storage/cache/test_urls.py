"""Stores at URLs, on a real S3 server."""

import os
from unittest import mock

import numpy as np
import pytest
import zarr

from eigen_storage.errors import InputError, StoreError
from eigen_storage.store import check_destination, chunks, open_store
from eigen_storage.system.files.folders import folder_for
from eigen_storage.system.places import Bucket, locate
from eigen_storage.system.places.bucket import redact
from tests.storage.cache.examples import as_json, command, cut, delete, edge_file, flip, snapshot
from tests.storage.examples import assert_same_graph, mapped_file, random_graph, random_spectrum, save

GRAPH = random_graph()


@pytest.fixture
def url(s3):
    return f"{s3.new_url()}/eig.zarr"


@pytest.fixture
def fetched(monkeypatch):
    """The chunks that have been downloaded."""
    names, read = [], Bucket.read
    monkeypatch.setattr(Bucket, "read", lambda self, name: names.append(name) or read(self, name))
    return lambda: sorted(name for name in names if "/vectors/c/" in name)


def check(url, graph=GRAPH, overwrite=False):
    return check_destination(url, graph, operator="gcn", k=4, tol=1e-5, overwrite=overwrite)


def test_a_round_trip_and_plain_zarr(url):
    store = open_store(save(url, GRAPH))
    assert (store.path, store.address) == (url, url)
    assert_same_graph(store.graph, GRAPH)
    expected = random_spectrum(GRAPH).top.vectors
    np.testing.assert_array_equal(store.spectrum.top.vectors[:, :], expected)
    plain = zarr.open(url, mode="r")
    np.testing.assert_array_equal(plain["top/vectors"][:], expected)
    assert locate(url).files().keys() == {"zarr.json", *plain.attrs["files"]}


def test_only_the_chunks_in_use_are_fetched_and_only_once(url, monkeypatch, fetched):
    monkeypatch.setattr(chunks, "VECTOR_COLUMNS", 2)
    save(url, GRAPH, random_spectrum(GRAPH, k=8))
    for _ in range(2):
        tiles = [tile for _, _, tile in open_store(url).spectrum.top.vectors.tiles(4)]
        assert all(mapped_file(tile).parent == folder_for(url, "copies") for tile in tiles)
    assert fetched() == ["top/vectors/c/0/0", "top/vectors/c/0/1"]


def test_a_damaged_or_outdated_copy_is_fetched_again(url):
    open_store(save(url, GRAPH)).spectrum.top.vectors[:, :]
    copies = locate(folder_for(url, "copies"))
    before = {name for name, info in copies.files().items() if info.size}
    for name in before:
        flip(copies, name)
    assert (open_store(url).spectrum.top.vectors[:, :] == random_spectrum(GRAPH).top.vectors).all()
    new = random_spectrum(GRAPH, seed=1)
    assert (
        open_store(save(url, GRAPH, new, overwrite=True)).spectrum.top.vectors[:, :] == new.top.vectors
    ).all()
    assert len(copies.files()) == len(before) + 1


def test_copies_unused_for_a_month_are_dropped(url):
    open_store(save(url))
    os.utime(folder_for(url, "copies") / "last-use", (0, 0))
    open_store(save(f"{url}.other"))
    assert not folder_for(url, "copies").exists()


@pytest.mark.parametrize("harm", [flip, cut, delete])
def test_damage_on_the_server_is_named(url, harm):
    harm(locate(save(url)), "top/vectors/c/0/0")
    with pytest.raises(StoreError, match=f"{url}/top/vectors/c/0/0"):
        open_store(url).spectrum.top.vectors[:, :]


def test_check_reads_the_server_and_not_the_copies(url):
    store = open_store(save(url))
    store.spectrum.top.vectors[:, :]
    flip(locate(url), "top/vectors/c/0/0")
    with pytest.raises(StoreError, match="fails its checksum"):
        store.check()


def test_what_may_be_replaced(url):
    assert check(url) is None
    assert not locate(url).files()
    assert check(save(url, GRAPH)) is not None
    with pytest.raises(StoreError, match=r"another graph.*`overwrite=True`"):
        save(url, random_graph(7))
    locate(url).write("notes.txt", b"precious")
    parent = locate(url.rpartition("/")[0])
    before = snapshot(parent)
    with pytest.raises(StoreError, match=r"notes\.txt is not part"):
        save(url, overwrite=True)
    for taken in (parent.address, f"{url}/notes.txt"):
        with pytest.raises(StoreError, match="not a store"):
            save(taken, overwrite=True)
    assert snapshot(parent) == before


class Stopped(BaseException):
    pass


@pytest.mark.parametrize(
    ("old", "method", "name", "survivor"),
    [
        (None, "write", "zarr.json", None),
        (10, "write", "graph/labels/c/0", 10),
        (10, "write", "zarr.json", 10),
        (10, "copy", "top/values/c/0", 20),
        (10, "remove", "graph/features/c/0/0", 20),
        (10, "remove", "top/values/c/0", 20),
    ],
)
def test_a_stopped_upload_leaves_the_old_store_or_the_new(url, old, method, name, survivor):
    graph, original = random_graph(20, features=None), getattr(Bucket, method)

    def stop_at_the_name(self, *arguments):
        if method == "remove":
            for each in arguments[0]:
                original(self, [each])
                if each.endswith(name):
                    raise Stopped
        elif name == arguments[method == "copy"]:
            raise Stopped
        else:
            original(self, *arguments)

    if old:
        save(url, random_graph(old))
    with mock.patch.object(Bucket, method, stop_at_the_name), pytest.raises(Stopped):
        save(url, graph, overwrite=True)
    if survivor:
        open_store(url).check()
        assert open_store(url).graph.nodes == survivor
    else:
        with pytest.raises(StoreError, match="no store at"):
            open_store(url)
    if not check(url, graph, overwrite=survivor == 10):
        save(url, graph, overwrite=survivor == 10)
    plain = zarr.open(url, mode="r")
    np.testing.assert_array_equal(plain["top/vectors"][:], random_spectrum(graph).top.vectors)
    assert locate(url).files().keys() == {"zarr.json", *plain.attrs["files"]}


def test_the_commands_take_urls_and_record_no_credentials(s3, tmp_path):
    url, edges = s3.new_url(), edge_file(tmp_path)
    compute = ["compute", "--edges", edges, "--k", 4, "--cache", f"{url}/cache", "--out", f"{url}/eig.zarr/"]
    assert as_json(*compute)["store"] == f"{url}/eig.zarr"
    assert "already holds" in command(*compute).output
    assert as_json("verify", f"{url}/eig.zarr")["verified"]
    assert as_json("info", f"{url}/eig.zarr")["k"] == 4
    everything = b"".join(snapshot(locate(url)).values())
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        assert s3.writer[name].encode() not in everything


@pytest.mark.parametrize("name", ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"])
def test_wrong_keys_fail_early_in_one_line_that_does_not_quote_them(url, tmp_path, monkeypatch, name):
    monkeypatch.setenv(name, "hunter2")
    edges, cache = edge_file(tmp_path), tmp_path / "cache"
    output = command("compute", "--edges", edges, "--k", 4, "--out", url, "--cache", cache, code=1).output
    assert output.splitlines()[-1].startswith("Error: A request to s3://team failed")
    assert "hunter" not in output
    assert not cache.exists()


def test_messages_of_clients_and_servers_are_redacted(monkeypatch):
    monkeypatch.setenv("AWS_SESSION_TOKEN", "hunter2")
    said = (
        'Token hunter2, Credential=AKIA/2027, for "https://ada:a/b@s3.example.org:9000/x?Signature=1" failed'
    )
    assert redact(said) == 'Token ***, Credential=***, for "https://s3.example.org:9000" failed'
    assert redact("Invalid endpoint: ann:secret@localhost:9000") == "Invalid endpoint: localhost:9000"


def test_a_read_only_out_is_refused_before_solving(s3, url, monkeypatch):
    for name, value in s3.reader.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(OSError, match="Access Denied"):
        check(url)


@pytest.mark.parametrize(
    "url",
    [
        "s3://key:hunter2@team/x",
        "s3://key:hun/hunter2@team/x",
        "s3://team/x?token=hunter2",
        "s4://team",
        "s3://",
    ],
)
def test_bad_urls_are_refused_without_being_repeated(url):
    with pytest.raises(InputError) as caught:
        locate(url)
    assert "hunter2" not in str(caught.value)
