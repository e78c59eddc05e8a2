"""`compute --scheduler` on a real scheduler with two worker processes."""

import json
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import dask
import pytest
import scipy.sparse as sp
from click.testing import CliRunner
from distributed import Client, KilledWorker, LocalCluster

from eigen_service.certify.verification import verify_store
from eigen_service.cli import main
from eigen_service.runtime.cluster import run_on
from eigen_storage.errors import ResourceError
from eigen_storage.store import open_store
from eigen_storage.system.dask_memory import ignoring_mapped_files
from tests.programs import wait_until
from tests.service import gallery as g
from tests.workers import LIMIT, map_more_than_the_limit, one_worker


@pytest.fixture(scope="module")
def client():
    loopback = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "worker_dashboard_address": "127.0.0.1:0",
    }
    cluster = LocalCluster(n_workers=2, threads_per_worker=1, memory_limit="4GB", **loopback)
    with cluster, Client(cluster, set_as_default=False) as client:
        yield client


def compute(client, *options, workers=2):
    client.wait_for_workers(workers)
    arguments = [
        "compute",
        "--scheduler",
        client.scheduler.address,
        "--no-cache",
        "--json",
        *map(str, options),
    ]
    return CliRunner().invoke(main, arguments, catch_exceptions=False)


def running(client):
    """The name of each task that is being run, and its worker's process id."""
    busy = client.run(
        lambda dask_worker: (os.getpid(), [task.prefix for task in dask_worker.state.all_running_tasks])
    )
    return {name: pid for pid, names in busy.values() for name in names}


def test_ends_and_components_are_tasks_for_both_workers(client, tmp_path):
    graph = g.union(g.random_graph(700, 0), g.random_graph(600, 1), g.star(5))
    sp.save_npz(tmp_path / "graph.npz", graph.adjacency)
    out = tmp_path / "eig.zarr"
    result = compute(client, "--edges", tmp_path / "graph.npz", "--k", 20, "--solver", "block", "--out", out)
    assert json.loads(result.stdout)["solver"] == "block+dense"
    g.assert_right(graph, open_store(out).spectrum)

    def finished(dask_worker):
        return [event[0] for event in dask_worker.state.log if event[1] == "put-in-memory"]

    searches = [[key for key in keys if "search" in str(key)] for keys in client.run(finished).values()]
    assert all(searches)
    assert len({key for keys in searches for key in keys}) >= 4


def test_several_data_sets_at_once(client, tmp_path, real_data):
    names = ["--dataset", "digits", "--dataset", "texas", "--data-root", real_data / "pyg"]
    result = compute(client, *names, "--k", 8, "--out", tmp_path)
    assert [json.loads(line)["nodes"] for line in result.stdout.splitlines()] == [1797, 183]
    for name in ("digits", "texas"):
        verify_store(open_store(tmp_path / f"{name}.zarr"))


def test_an_error_on_a_worker_is_one_line(client, tmp_path):
    result = compute(
        client, "--dataset", "digits", "--k", 8, "--memory", "1MB", "--out", tmp_path / "eig.zarr"
    )
    assert result.exit_code == 1
    assert result.stderr.startswith("Error: Holding digits needs")


@pytest.mark.parametrize("victim", ["the job's worker", "the other worker"])
def test_a_worker_killed_mid_job(client, tmp_path, victim):
    sp.save_npz(tmp_path / "graph.npz", g.random_graph(20_000, 0).adjacency)
    options = "--edges", tmp_path / "graph.npz", "--k", 100, "--out", tmp_path / "eig.zarr"
    with ThreadPoolExecutor(1) as pool:
        job = pool.submit(compute, client, *options)
        while not list(tmp_path.glob(".eig.zarr.work/*/*/index.json")) and not job.done():
            time.sleep(0.01)
        owner = running(client)["run"]
        (other,) = set(client.run(os.getpid).values()) - {owner}
        os.kill(owner if victim == "the job's worker" else other, signal.SIGKILL)
        assert job.result(timeout=180).exit_code == 0
    verify_store(open_store(tmp_path / "eig.zarr"))


def test_the_only_worker_restarts_mid_job(tmp_path):
    sp.save_npz(tmp_path / "graph.npz", g.random_graph(20_000, 0).adjacency)
    options = "--edges", tmp_path / "graph.npz", "--k", 30, "--out", tmp_path / "eig.zarr"
    with one_worker() as client, ThreadPoolExecutor(1) as pool:
        job = pool.submit(compute, client, *options, workers=1)
        wait_until(lambda: list(tmp_path.glob(".eig.zarr.work/*/*/index.json")))
        os.kill(running(client)["run"], signal.SIGKILL)
        assert job.result(timeout=180).exit_code == 0
    verify_store(open_store(tmp_path / "eig.zarr"))


def test_mapped_files_do_not_count_against_a_workers_limit(tmp_path):
    with one_worker(memory_limit=LIMIT) as client:
        (before,) = client.run(os.getpid).values()
        assert list(run_on(client.scheduler.address, map_more_than_the_limit, [tmp_path])) == [before]


def test_a_workers_own_memory_still_counts():
    def hold(size):
        _ = b"x" * size
        time.sleep(30)

    with (
        one_worker(memory_limit="400MB", scheduler_kwargs={"allowed_failures": 0}) as client,
        pytest.raises(ResourceError, match="lack of memory"),
    ):
        list(run_on(client.scheduler.address, hold, [400_000_000]))


def test_dask_counts_mapped_files_again_after_the_last_job(tmp_path):
    with one_worker(memory_limit=LIMIT, scheduler_kwargs={"allowed_failures": 0}) as client:
        with ignoring_mapped_files(client):
            list(run_on(client.scheduler.address, abs, [1]))
            client.submit(map_more_than_the_limit, tmp_path).result()
        with pytest.raises(KilledWorker):
            client.submit(map_more_than_the_limit, tmp_path, pure=False).result()


def test_an_absent_scheduler_is_one_line(tmp_path):
    with dask.config.set({"distributed.comm.timeouts.connect": "200ms"}):
        line = f"compute --dataset digits --k 2 --out {tmp_path}/eig.zarr --scheduler tcp://127.0.0.1:1"
        result = CliRunner().invoke(main, line.split(), catch_exceptions=False)
    assert result.stderr.startswith("Error: No Dask scheduler answers")
