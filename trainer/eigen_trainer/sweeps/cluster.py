"""Trials on Dask workers. Each maps the store itself, so those on one host share one copy of U."""

import gc
import itertools
import logging
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cache
from math import ceil

import dask
import torch
from distributed import Client, Future, KilledWorker, LocalCluster
from distributed.comm import get_address_host

from eigen_storage.errors import InputError, ResourceError
from eigen_storage.store import Store, open_store
from eigen_storage.system.dask_memory import ignoring_mapped_files
from eigen_storage.system.machine import cpu_count
from eigen_storage.system.process import set_up_for_training
from eigen_trainer.data.checks import check_k, data_fingerprint
from eigen_trainer.data.problem import Problem
from eigen_trainer.data.stores import split_protocol_of, with_splits
from eigen_trainer.models.own import adopt
from eigen_trainer.ops.placement import Placement
from eigen_trainer.sweeps.resources import Resources
from eigen_trainer.sweeps.trials import Trial, TrialOutcome, train_trials

log = logging.getLogger(__name__)

CONNECT_SECONDS = 10
WORKER_WAIT_SECONDS = 300
ROLL_CALL_SECONDS = 1
MOST_DEATHS = 3
"""Of the workers that one task is sent to, as with Dask's own `allowed-failures`."""
KILLS = "A trial keeps killing its worker, perhaps for lack of memory. Use fewer `jobs`, or larger workers."
GONE = "The Dask scheduler went away. Repeat the command to resume."


@dataclass(frozen=True)
class Site:
    """What a worker needs to set itself up."""

    store: str
    split_protocol: str
    data: str
    k: int
    resources: Resources
    threads: int | None
    """None is the worker's own number."""
    rank: int = 0
    """Among the workers of its host. It chooses the card."""


@dataclass(frozen=True)
class _Task:
    trials: Sequence[Trial]
    deaths: int = 0
    """Of workers that had it."""


class Cluster:
    """Keeps one task on each worker. Workers may come and go.

    A task is bound to its worker, whose card it names. Dask would keep it waiting for that address for ever,
    even with `allow_other_workers`, so the task of a worker that has gone is sent again from here.
    """

    def __init__(self, client: Client, site: Site) -> None:
        self._client, self._site = client, site
        self._sites: dict[str, Site] = {}
        self._busy: dict[str, tuple[_Task, Future]] = {}
        self._waiting: list[_Task] = []
        self._news = threading.Event()

    def idle(self) -> int:
        self._call_roll()
        return len(self._idle())

    def submit(self, trials: Sequence[Trial]) -> None:
        self._send(_Task(trials))

    def outcomes(self) -> Iterator[TrialOutcome]:
        while self._busy:
            self._news.clear()
            for address, (_, future) in self._busy.items():
                if future.done() and (outcomes := _fetch(future)):
                    del self._busy[address]
                    yield from outcomes
                    return
            idle = len(self._idle())
            if self.idle() > idle:
                return
            self._news.wait(ROLL_CALL_SECONDS)

    def _idle(self) -> list[str]:
        return [address for address in self._sites if address not in self._busy]

    def _send(self, task: _Task) -> None:
        address = self._idle()[0]
        job = _Job(self._sites[address], task.trials)
        future = self._client.submit(job, workers=[address], pure=False)
        future.add_done_callback(lambda _: self._news.set())
        self._busy[address] = task, future

    def _call_roll(self) -> None:
        present = self._present()
        for address in self._sites.keys() - present.keys():
            del self._sites[address]
            if address in self._busy:
                task, future = self._busy.pop(address)
                future.cancel()
                if task.deaths == MOST_DEATHS:
                    raise ResourceError(KILLS)
                self._waiting.append(replace(task, deaths=task.deaths + 1))
        for address in sorted(present.keys() - self._sites.keys()):
            if len(self._sites) != self._site.resources.jobs:
                host = get_address_host(address)
                taken = {site.rank for other, site in self._sites.items() if get_address_host(other) == host}
                rank = next(rank for rank in itertools.count() if rank not in taken)
                threads = self._site.threads or present[address]
                self._sites[address] = replace(self._site, threads=threads, rank=rank)
        while self._waiting and self._idle():
            self._send(self._waiting.pop())

    def _present(self) -> dict[str, int]:
        """Each worker's threads, once there is a worker."""
        for second in range(ceil(WORKER_WAIT_SECONDS)):
            if self._client.status != "running":
                raise ResourceError(GONE)
            if present := self._client.nthreads():
                return present
            if not second:
                log.info("Waiting for a Dask worker.")
            time.sleep(1)
        raise ResourceError("The Dask scheduler has no workers. Start one with `dask worker`.")


def _fetch(future: Future) -> list[TrialOutcome]:
    """Nothing if the worker has died since it finished."""
    try:
        return future.result(CONNECT_SECONDS)
    except TimeoutError:
        if future.status == "error":  # the task's own
            raise
        return []
    except KilledWorker as error:  # a worker with a fixed port comes back under the same address
        raise ResourceError(KILLS) from error
    except CancelledError as error:
        raise ResourceError(GONE) from error


@contextmanager
def cluster_workers(store: Store, k: int, resources: Resources) -> Iterator[Cluster]:
    with ExitStack() as stack:
        jobs = resources.jobs or 1
        if resources.scheduler:
            client = stack.enter_context(_connect(resources.scheduler))
            stack.enter_context(ignoring_mapped_files(client))
            stack.callback(_free_workers, client)
        else:
            client = stack.enter_context(Client(stack.enter_context(_local(jobs)), set_as_default=False))
        threads = None if resources.scheduler else max(1, cpu_count() // jobs)
        site = Site(store.address, split_protocol_of(store), data_fingerprint(store), k, resources, threads)
        yield Cluster(client, site)


def _connect(address: str) -> Client:
    try:
        return Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ResourceError(f"There is no Dask scheduler at {address}. Check `scheduler`.") from error


def _local(jobs: int) -> LocalCluster:
    # Dask would set OMP_NUM_THREADS=1 and the like in this process too, which trains the final run.
    with dask.config.set({"distributed.nanny.pre-spawn-environ": {}}):
        return LocalCluster(
            n_workers=jobs,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            memory_limit=0,  # Dask would count the shared mapping of U against every worker
            silence_logs=logging.CRITICAL,
        )


def _free_workers(client: Client) -> None:
    """The cluster outlives the sweep, and should not keep U mapped or on its cards."""
    with suppress(OSError):
        client.run(_forget_problems, on_error="ignore")


@dataclass(frozen=True)
class _Job:
    """A callable, so that Dask does not search the trials for tasks of its own."""

    site: Site
    trials: Sequence[Trial]

    def __call__(self) -> list[TrialOutcome]:
        set_up_for_training()
        torch.set_num_threads(self.site.threads or 1)
        for name in {spec.model for trial in self.trials for spec in trial.specs}:
            adopt(name)
        return list(train_trials(_problem(self.site), self.trials))


@cache
def _problem(site: Site) -> Problem:
    store = with_splits(open_store(site.store), site.split_protocol)
    if data_fingerprint(store) != site.data:
        raise InputError(
            f"A worker finds other data at {site.store}. Put the same store there on every host."
        )
    check_k(store, site.k)
    device = site.resources.device
    if device in ("auto", "cuda") and torch.cuda.is_available():
        device = f"cuda:{site.rank % torch.cuda.device_count()}"
    return Problem(store, Placement.named(device, site.resources.graphs), site.k)


def _forget_problems() -> None:
    _problem.cache_clear()
    gc.collect()
    torch.cuda.empty_cache()
