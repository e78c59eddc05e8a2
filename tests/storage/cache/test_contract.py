"""What every cache back end must do. Each test runs on a folder and on a real S3 server."""

import errno
import fcntl
import gc
import pickle
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import zarr

from eigen_storage.cache import upkeep
from eigen_storage.errors import InputError
from eigen_storage.records.adjacency import simplify
from eigen_storage.records.graph import Graph, undirected
from eigen_storage.store import chunks, open_store
from eigen_storage.system.files.owners import Owner
from eigen_storage.system.places import locate
from tests.storage.cache.examples import (
    GRAPH,
    ask,
    assert_right,
    assert_right_store,
    cut,
    delete,
    flip,
    large_graph,
    snapshot,
)
from tests.storage.examples import random_graph, save
from tests.storage.store.test_fixture import RING


def states(cache):
    return sorted(entry.state() for entry in upkeep.entries(cache))


def prune(cache, **limits):
    return [finding.why for finding in upkeep.remove(upkeep.to_prune(cache, **limits))]


def test_a_miss_and_then_a_hit_give_the_same_bytes(cache):
    first, second = ask(cache), ask(cache)
    assert (first.status, second.status) == ("miss", "hit")
    assert_right(second.spectrum, 8)
    for one, other in zip(first.spectrum.ends.values(), second.spectrum.ends.values(), strict=True):
        np.testing.assert_equal(*(vars(end) | {"vectors": end.vectors[:, :]} for end in (one, other)))


def test_the_key_is_the_content(cache):
    ask(cache)
    edges = GRAPH.adjacency.tocoo()
    order = np.random.default_rng(0).permutation(np.flatnonzero(edges.row > edges.col))
    source, target = edges.row[order], edges.col[order]
    assert ask(cache, graph=Graph(undirected(GRAPH.nodes, source, target), name="other")).status == "hit"
    others = [
        undirected(GRAPH.nodes, source[1:], target[1:]),
        undirected(GRAPH.nodes + 1, source, target),
        undirected(GRAPH.nodes, source, target, np.full(len(source), 2.0)),
    ]
    assert {ask(cache, graph=Graph(each, name=GRAPH.name)).status for each in others} == {"miss"}
    assert ask(cache, operator="sym").status == "miss"


@pytest.mark.parametrize("merge", ["sum", "mean"])
def test_the_order_of_merged_weights_does_not_change_the_key(merge):
    source, target = np.array([[0, 0, 1, 1, 2, 2, 3], [1, 1, 0, 2, 3, 3, 2]])
    weights, rng = np.array([0.1, 0.2, 0.3, 5, 0.7, 0.1, 0.3]), np.random.default_rng(0)
    orders = [rng.permutation(len(weights)) for _ in range(20)]
    graphs = [Graph(simplify(4, source[o], target[o], weights[o], merge=merge).adjacency) for o in orders]
    assert len({graph.fingerprint for graph in graphs}) == 1
    expected = np.array([0.6, 5, 1.1]) / ([3, 1, 3] if merge == "mean" else 1)
    np.testing.assert_allclose(graphs[0].adjacency.diagonal(1), expected)


def test_it_holds_nothing_about_the_nodes(cache):
    graph = replace(GRAPH, ids=np.array([f"patient-{i}" for i in range(GRAPH.nodes)], object))
    ask(cache, graph=graph)
    files = snapshot(cache.place)
    assert not [name for name in files if "graph" in name]
    everything = b"".join(files.values())
    for private in (b"patient", graph.features[0].tobytes(), graph.labels.tobytes(), b"classes"):
        assert private not in everything


def test_less_is_served_and_more_is_extended(cache):
    graph = large_graph()
    steps = [(16, 1e-5, "miss"), (5, 1e-5, "hit"), (16, 1e-3, "hit"), (40, 1e-5, "extended")]
    for k, tol, status in [*steps, (16, 1e-8, "extended"), (30, 1e-5, "hit"), (8, 1e-8, "hit")]:
        answer = ask(cache, k, graph, tol=tol)
        assert answer.status == status
        assert_right(answer.spectrum, k, graph)


def test_a_larger_entry_does_not_change_an_earlier_answer(cache):
    ask(cache, 8)
    ask(cache, 16)
    ask(cache, 4)
    assert {row["k"]: row["hits"] for row in map(upkeep.describe, upkeep.entries(cache))} == {8: 1, 16: 0}


@pytest.mark.parametrize("harm", [flip, cut, delete])
@pytest.mark.parametrize("name", ["bottom/vectors/c/0/0", "top/values/c/0"])
def test_a_damaged_entry_is_set_aside_and_recomputed(cache, caplog, harm, name):
    ask(cache)
    (entry,) = upkeep.entries(cache)
    harm(entry.place, name)
    answer = ask(cache)
    assert answer.status == "miss"
    assert_right(answer.spectrum, 8)
    assert caplog.text.count(f"{entry.id} is damaged ({name}") == 1
    assert states(cache) == ["damaged", "ready"]
    assert ask(cache).status == "hit"
    assert prune(cache) == ["damaged"]


def test_a_damaged_entry_is_not_extended(cache):
    ask(cache, 4)
    flip(upkeep.entries(cache)[0].place, "top/vectors/c/0/0")
    assert ask(cache, 8).status == "miss"


def test_an_entry_on_the_wrong_shelf_is_not_served(cache):
    other = random_graph(GRAPH.nodes, seed=1)
    ask(cache)
    for name, content in snapshot(cache.place).items():
        cache.place.write(name.replace(GRAPH.fingerprint[:32], other.fingerprint[:32]), content)
    assert_right(ask(cache, graph=other).spectrum, 8, other)


def test_verify_finds_what_a_smaller_request_does_not_read(cache, monkeypatch):
    monkeypatch.setattr(chunks, "VECTOR_COLUMNS", 4)
    ask(cache, 8)
    flip(upkeep.entries(cache)[0].place, "top/vectors/c/0/1")
    assert ask(cache, 4).status == "hit"
    for _ in range(2):
        assert [fault for _, fault in upkeep.verify(cache)] == ["top/vectors/c/0/1 fails its checksum"]


def test_an_entry_without_its_manifest_is_invisible_and_is_pruned_once_its_writer_is_dead(cache):
    ask(cache)
    (entry,) = upkeep.entries(cache)
    delete(entry.place, "zarr.json")
    with subprocess.Popen([sys.executable, "-c", ""]) as process:
        dead = replace(Owner.new(), pid=process.pid)
    for writer in (dead, Owner("far-000000", 1, "0000000a")):
        cache.shelves.write(f"{entry.key}/{writer}/top/values/c/0", b"1234")
    assert cache.find(GRAPH, "gcn", 8, 1e-5) is None
    assert prune(cache, max_bytes=0) == ["abandoned"]
    assert states(cache) == ["writing", "writing"]


def test_pruning_spares_a_hit_in_use_and_its_store(cache, tmp_path):
    ask(cache)
    spectrum = ask(cache).spectrum
    early = save(tmp_path / "early.zarr", GRAPH, spectrum)
    assert prune(cache, max_bytes=0) == ["over the size limit"]
    assert not cache.place.files()
    gc.collect()
    for store in (early, save(tmp_path / "late.zarr", GRAPH, spectrum)):
        assert_right_store(store, 8)


def test_editing_a_store_in_place_does_not_reach_the_cache(cache, tmp_path):
    for name in ("miss.zarr", "hit.zarr"):
        for file in save(tmp_path / name, GRAPH, ask(cache).spectrum).glob("*/vectors/c/*/*"):
            np.memmap(file, np.uint8, "r+")[:] = 0
    assert [fault for _, fault in upkeep.verify(cache)] == [None]


@pytest.mark.parametrize("k", [3, 4, 6, 8, 11])
def test_a_store_from_a_larger_entry_has_no_trace_of_the_other_columns(cache, tmp_path, monkeypatch, k):
    monkeypatch.setattr(chunks, "VECTOR_COLUMNS", 4)
    monkeypatch.setattr(chunks, "VECTOR_ROWS", 32)
    ask(cache, 12)
    served = ask(cache, k).spectrum
    plain = replace(served, **{side: replace(e, vectors=e.vectors[:, :]) for side, e in served.ends.items()})
    copied, written = (save(tmp_path / name, GRAPH, each) for name, each in (("a", served), ("b", plain)))
    assert open_store(copied)._files.entries == open_store(written)._files.entries
    assert_right_store(copied, k)


def test_cached_pairs_can_be_sent_to_another_worker(cache):
    ask(cache)
    assert_right(pickle.loads(pickle.dumps(cache.find_start(GRAPH, "gcn", 20).spectrum)), 8)


def test_pruning_by_size_and_age_goes_by_last_use(cache):
    graphs = [random_graph(60, seed, name=f"g{seed}") for seed in range(3)]
    for graph in graphs:
        ask(cache, graph=graph)
    time.sleep(2.1)  # S3 keeps times in whole seconds
    ask(cache, graph=graphs[0])
    now = upkeep.entries(cache)
    recent, age = now[-1], time.time() - now[-1].last_used
    assert upkeep.describe(recent)["graph"] == "g0"
    assert len(upkeep.to_prune(cache, max_seconds=age + 1.5)) == 2
    assert not upkeep.to_prune(cache, max_seconds=3600, max_bytes=sum(entry.bytes for entry in now))
    assert len(prune(cache, max_bytes=recent.bytes)) == 2
    assert [entry.id for entry in upkeep.entries(cache)] == [recent.id]


def test_only_our_own_files_are_ever_removed(cache):
    ask(cache)
    (entry,) = upkeep.entries(cache)
    shelf = f"spectra-v1/{entry.key}"
    theirs = ["notes", "spectra-v2/a", "spectra-v1/zarr.json", f"spectra-v1/mine/{entry.writer}/zarr.json"]
    theirs += [f"{shelf}/zarr.json", f"{shelf}/leases/notes", f"{shelf}/{entry.writer}/top/plot.png"]
    for name in theirs:
        cache.place.write(name, b"precious")
    prune(cache, max_bytes=0, max_seconds=0)
    upkeep.drop_expired_leases(cache)
    assert snapshot(cache.place) == dict.fromkeys(theirs, b"precious")


def test_entries_are_named_by_id_or_graph(cache):
    ask(cache, 4)
    ask(cache, 8)
    assert len(upkeep.named(cache, ["Random"])) == 2
    one = upkeep.entries(cache)[0].id
    assert [finding.entry.id for finding in upkeep.named(cache, [one])] == [one]
    with pytest.raises(InputError, match="no entry or graph 'typo'"):
        upkeep.named(cache, [one, "typo"])


def test_an_entry_of_the_first_release_is_served(cache, tmp_path):
    """The fixture is never made again: every later release must serve it."""
    for name, content in snapshot(locate(Path(__file__).with_name("fixtures") / "v1")).items():
        cache.place.write(name, content)
    graph = open_store(RING).graph
    answer = ask(cache, 2, graph)
    assert answer.status == "hit"
    assert_right_store(save(tmp_path / "eig.zarr", graph, answer.spectrum), 2, graph)
    assert zarr.open(tmp_path / "eig.zarr")["top/vectors"].metadata.dimension_names == ("node", "pair")


def test_it_needs_no_file_locks(cache, tmp_path, monkeypatch):
    """Lustre, as it is often mounted, has none."""
    for name in ("flock", "lockf"):
        monkeypatch.setattr(fcntl, name, mock.Mock(side_effect=OSError(errno.ENOSYS, "no locks")))
    for status in ("miss", "hit"):
        answer = ask(cache)
        assert answer.status == status
        assert_right_store(save(tmp_path / "eig.zarr", GRAPH, answer.spectrum, overwrite=True), 8)
    assert prune(cache, max_bytes=0) == ["over the size limit"]
