"""Keeping Dask from counting mapped vectors against a worker's memory limit.

Dask measures a worker's resident set. That includes every page of a mapped file that has been read, although
the kernel shares such pages between workers and drops them at need. It has no setting to leave them out.
"""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from math import inf

import dask
import psutil
from distributed import Client, Nanny, NannyPlugin, Worker, WorkerPlugin

from eigen_storage.system.machine import held_memory


@contextmanager
def ignoring_mapped_files(client: Client) -> Iterator[None]:
    """For the length of the block, on the workers that are there and those that join."""
    name = f"eigen-service-{uuid.uuid4().hex}"
    try:
        client.register_plugin(_OnWorker(), name)
        client.register_plugin(_OnNanny(), name)
        yield
    finally:
        for nanny in (False, True):
            with suppress(Exception):  # a cluster that is going away has nothing to restore
                client.unregister_worker_plugin(name, nanny=nanny)


class _OnWorker(WorkerPlugin):
    """Pausing is off too. It waits for results to spill to disk, and our tasks leave none: it would last."""

    def setup(self, worker: Worker) -> None:
        vars(worker.monitor)["get_process_memory"] = held_memory
        worker.memory_manager.memory_pause_fraction = inf  # False would not wake one that has paused

    def teardown(self, worker: Worker) -> None:
        if not any(isinstance(other, _OnWorker) for other in worker.plugins.values()):
            vars(worker.monitor).pop("get_process_memory", None)
            worker.memory_manager.memory_pause_fraction = dask.config.get("distributed.worker.memory.pause")


class _OnNanny(NannyPlugin):
    """A nanny still restarts a worker whose own memory passes the limit."""

    def setup(self, nanny: Nanny) -> None:
        if watch := nanny.periodic_callbacks.get("memory_monitor"):
            watch.callback = partial(_check, nanny)

    def teardown(self, nanny: Nanny) -> None:
        last = not any(isinstance(other, _OnNanny) for other in nanny.plugins.values())
        if last and (watch := nanny.periodic_callbacks.get("memory_monitor")):
            watch.callback = partial(nanny.memory_manager.memory_monitor, nanny)


def _check(nanny: Nanny) -> None:
    manager = nanny.memory_manager
    most = (manager.memory_limit or inf) * manager.memory_terminate_fraction
    with suppress(psutil.Error):  # the worker has just ended
        if nanny.pid and held_memory(nanny.pid) > most:
            manager.memory_monitor(nanny)
