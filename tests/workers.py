"""A real Dask worker under a nanny, on loopback."""

import mmap
import os
import time
from contextlib import contextmanager

from distributed import Client, LocalCluster, WorkerPlugin

LIMIT = 1_500_000_000


@contextmanager
def one_worker(**options):
    loopback = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "worker_dashboard_address": "127.0.0.1:0",
    }
    cluster = LocalCluster(n_workers=1, threads_per_worker=1, **loopback, **options)
    with cluster, Client(cluster, set_as_default=False) as client:
        yield client


class Deadly(WorkerPlugin):
    def transition(self, key, start, finish, **_):
        os._exit(1)


def map_more_than_the_limit(folder):
    """Stands for large vectors, with one small file mapped many times. Returns the process's id."""
    size = LIMIT // 100
    with (folder / "vectors").open("w+b") as file:
        file.write(bytes(size))
        file.flush()
        maps = [mmap.mmap(file.fileno(), size, access=mmap.ACCESS_READ) for _ in range(101)]
    assert not any(any(each[:: mmap.PAGESIZE]) for each in maps)
    time.sleep(1)  # Dask looks ten times a second
    return os.getpid()
