"""The cache as the command line shows it."""

import json
import os
import re
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial

import numpy as np
import pytest

from eigen_service.jobs.job import Job, run, run_all
from eigen_service.jobs.resuming import URL_WORK, workspace_beside
from eigen_service.request import Request
from eigen_storage.cache import open_cache, upkeep
from eigen_storage.store import open_store
from eigen_storage.system.files.folders import folder_for
from tests.programs import running, wait_until
from tests.storage.cache.examples import (
    EIGEN_SERVICE,
    GRAPH,
    as_json,
    ask,
    assert_right_store,
    command,
    edge_file,
    flip,
    large_graph,
    snapshot,
)
from tests.storage.examples import random_graph


@pytest.fixture
def compute(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "home"))
    return partial(as_json, "compute", "--edges", edge_file(tmp_path), "--overwrite", "--k")


def test_the_cache_is_on_by_default(compute, tmp_path, monkeypatch):
    assert compute(8, "--no-cache")["cache"] == "off"
    assert not list(tmp_path.glob("home/*/spectra*"))
    assert [compute(k)["cache"] for k in (8, 8, 4, 12)] == ["miss", "hit", "hit", "extended"]
    monkeypatch.setenv("EIGEN_CACHE", "shared")
    assert [compute(8, *more)["cache"] for more in ([], ["--no-cache"], [])] == ["miss", "off", "hit"]
    assert len(upkeep.entries(open_cache(tmp_path / "shared"))) == 1
    assert_right_store("eig.zarr", 8)


def test_a_tilde_that_the_shell_has_left(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    roots = []
    monkeypatch.setattr("eigen_storage.datasets.load_dataset", lambda _, root: roots.append(root) or GRAPH)
    command("compute", "--dataset=digits", "--k=4", "--data-root=~/data", "--cache=~/c", "--out=~eig.zarr")
    assert roots == [tmp_path / "home/data"]
    assert len(upkeep.entries(open_cache(tmp_path / "home/c"))) == 1
    assert_right_store(tmp_path / "~eig.zarr", 4)


def test_text_that_the_terminal_cannot_show_is_escaped(tmp_path):
    graph, cache = random_graph(60, name=os.fsdecode(b"caf\xe9")), str(tmp_path / "cache")
    run(Job(lambda: graph, Request(4), str(tmp_path / "eig.zarr"), cache=cache))
    assert r"caf\udce9" in command("cache", "ls", "--cache", cache).stdout
    latin = os.environ | {"PYTHONIOENCODING": "latin-1"}
    assert rb"\u2264" in subprocess.check_output([EIGEN_SERVICE, "info", tmp_path / "eig.zarr"], env=latin)


def test_other_labels_are_a_hit_and_other_edges_a_miss(tmp_path):
    def cache_status(graph):
        outcome = run(
            Job(lambda: graph, Request(8), str(tmp_path / "eig.zarr"), True, str(tmp_path / "cache"))
        )
        assert_right_store(tmp_path / "eig.zarr", 8, graph)
        np.testing.assert_array_equal(open_store(tmp_path / "eig.zarr").graph.labels, graph.labels)
        return outcome.cache

    relabelled = random_graph(60, labels=GRAPH.labels[::-1].copy(), features=GRAPH.features + 1)
    assert list(map(cache_status, [GRAPH, relabelled, random_graph(60, seed=1)])) == ["miss", "hit", "miss"]


def test_ls_rm_verify_and_prune(compute):
    assert "0 entries" in command("cache", "ls").stdout
    for k in (8, 8, 4, 12):
        compute(k)
    small, large = sorted(as_json("cache", "ls")["entries"], key=lambda row: row["k"])
    assert (small["hits"], small["saved_seconds"]) == (2, 1.5 * small["solve_seconds"])
    assert re.search(rf"{large['id']} +random\S* +gcn +12 .*@.* ready", command("cache", "ls").stdout)

    cache = open_cache()
    before = snapshot(cache.place)
    assert "Would remove 2 entries" in command("cache", "prune", "--max-size", "0", "--dry-run").stdout
    assert len(as_json("cache", "rm", small["graph"], "--dry-run")["removed"]) == 2
    assert as_json("cache", "prune", "--older-than", "30d", "--max-size", "1GB")["removed"] == []
    assert as_json("cache", "verify") == {"checked": 2, "damaged": []}
    assert snapshot(cache.place) == before

    assert "Removed 1 entry" in command("cache", "rm", small["id"]).stdout
    flip(upkeep.entries(cache)[0].place, "zarr.json")
    assert as_json("cache", "ls")["entries"][0]["state"] == "damaged"
    assert f"{large['id']}: zarr.json" in command("cache", "verify", code=1).stdout
    assert [row["why"] for row in as_json("cache", "prune")["removed"]] == ["damaged"]
    assert_right_store("eig.zarr", 12)


@pytest.mark.parametrize("action", ["ls", "verify", "prune", "rm cora"])
def test_a_mistyped_cache_is_not_an_empty_one(action, tmp_path):
    assert "no cache at" in command("cache", *action.split(), "--cache", tmp_path / "typo", code=1).stderr


def test_an_address_where_nothing_is_cached_is_pointed_out(tmp_path, monkeypatch):
    monkeypatch.setenv("EIGEN_CACHE", str(tmp_path / "new"))
    assert "check the address" in command("cache", "ls").stderr


def test_a_name_removes_only_ones_own_entries(compute, monkeypatch):
    for user, k in (("ann", 4), ("bob", 8), ("cy", 12)):
        monkeypatch.setenv("LOGNAME", user)
        compute(k)
    assert "computed by ann, bob are kept" in command("cache", "rm", "random").stderr
    assert "--all-users" in command("cache", "rm", "random", code=1).stderr
    ann, bob = sorted(as_json("cache", "ls")["entries"], key=lambda row: row["k"])
    assert "by ann" in command("cache", "rm", ann["id"]).stdout
    assert [row["id"] for row in as_json("cache", "rm", "random", "--all-users")["removed"]] == [bob["id"]]


def test_forgotten_work_for_urls_is_pruned(compute):
    def stopped(name, days):
        with workspace_beside(folder_for(name, URL_WORK), "key") as workspace:
            folder = workspace.folder
            (folder / "vectors.npy").touch()
            os.utime(folder, (time.time() - days * 24 * 3600,) * 2)
            assert not command("cache", "prune").stderr  # it is still running
            raise InterruptedError(folder.parent)

    def left_by(name, days):
        with pytest.raises(InterruptedError) as stop:
            stopped(name, days)
        return stop.value.args[0]

    recent, old = left_by("s3://b/recent", 2), left_by("s3://b/old", 9)
    assert str(old) in command("cache", "prune", "--dry-run").stderr
    assert old.exists()
    compute(4)
    assert (old.exists(), recent.exists()) == (False, True)
    command("cache", "prune", "--older-than", "1d")
    assert not recent.exists()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("cache prune --older-than 30", "not an age"),
        ("cache prune --max-size -1GB", "not a size"),
        ("cache prune --max-size GB", "not a size"),
        ("compute --dataset digits --k 1 --cache here --no-cache", "either --cache or --no-cache"),
    ],
)
def test_bad_usage(arguments, cause):
    assert cause in command(*arguments.split(), code=2).stderr


def test_eight_racing_processes_compute_once(address, tmp_path):
    graph, cache = large_graph(), open_cache(address)
    compute = [EIGEN_SERVICE, "compute", "--json", "--edges", edge_file(tmp_path, graph), "--k", 16]
    logs = [tmp_path / f"{number}.log" for number in range(8)]
    with ExitStack() as stack:
        # All eight are held at the start line, however long each takes to import.
        with cache.lease(graph, "gcn", 16, 1e-5):
            racers = [
                stack.enter_context(
                    running(
                        [*compute, "--cache", address, "--out", log.with_suffix(".zarr")],
                        stdout=subprocess.PIPE,
                        stderr=stack.enter_context(log.open("w")),
                    )
                )
                for log in logs
            ]
            wait_until(lambda: all(f"(process {os.getpid()})" in log.read_text() for log in logs))
        statuses = [json.loads(racer.communicate(timeout=120)[0])["cache"] for racer in racers]
    assert sorted(statuses) == ["hit"] * 7 + ["miss"]
    assert [len(entry.hits) for entry in upkeep.entries(cache)] == [7]
    for log in logs:
        assert_right_store(log.with_suffix(".zarr"), 16, graph)


def test_racing_jobs_may_share_their_out(address, tmp_path):
    job = Job(lambda: GRAPH, Request(8), address, cache=str(tmp_path / "cache"))
    with ThreadPoolExecutor(4) as pool:
        assert sorted(outcome.written for outcome in pool.map(run, [job] * 4)) == [False, False, False, True]
    assert_right_store(address, 8)


def test_waiting_jobs_leave_a_clusters_threads_to_the_one_that_computes(tmp_path):
    from distributed import LocalCluster

    graph, cache = large_graph(), str(tmp_path / "cache")
    ask(open_cache(cache), 8, graph)
    jobs = [Job(lambda: graph, Request(24), str(tmp_path / f"{name}.zarr"), cache=cache) for name in "abc"]
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp"}
    with LocalCluster(n_workers=2, threads_per_worker=1, processes=False, **options) as cluster:
        outcomes = list(run_all(jobs, cluster.scheduler_address))
    assert sorted(outcome.cache for outcome in outcomes) == ["extended", "hit", "hit"]
    for job in jobs:
        assert_right_store(job.out, 24, graph)
