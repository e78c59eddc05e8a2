"""Trials on Dask workers. Each maps the store itself, so those on one host share one copy of U."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cache

import dask
import torch
from dask.system import CPU_COUNT
from distributed import Client, Future, KilledWorker, LocalCluster, as_completed

from storage.errors import InputError, ResourceError
from storage.store import Store, open_store
from trainer import kernels
from trainer.checks import check_k, data_fingerprint
from trainer.placement import Placement
from trainer.problem import Problem
from trainer.stores import split_protocol_of, with_splits
from trainer.sweeps.trials import Outcome, Trial, train_trials
from trainer.sweeps.workers import Resources

log = logging.getLogger(__name__)

CONNECT_SECONDS = 10
WORKER_WAIT_SECONDS = 300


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


class Cluster:
    """Keeps one task on each worker. Workers may come and go."""

    def __init__(self, client: Client, site: Site) -> None:
        self._client, self._site = client, site
        self._busy: dict[Future, str] = {}
        self._idle: dict[str, Site] = {}

    def idle(self) -> int:
        if not self._busy:
            self._wait_for_a_worker()
        on_host: Counter[str] = Counter()
        self._idle = {}
        for address, threads in sorted(self._client.nthreads().items())[: self._site.resources.jobs]:
            host = address.rpartition(":")[0]
            if address not in self._busy.values():
                site = replace(self._site, threads=self._site.threads or threads, rank=on_host[host])
                self._idle[address] = site
            on_host[host] += 1
        return len(self._idle)

    def submit(self, trials: Sequence[Trial]) -> None:
        address, site = self._idle.popitem()
        job = _Job(site, trials)
        future = self._client.submit(job, workers=[address], allow_other_workers=True, pure=False)
        self._busy[future] = address

    def outcomes(self) -> Iterator[Outcome]:
        if not self._busy:
            return
        future = next(as_completed(self._busy, loop=self._client.loop))
        del self._busy[future]
        try:
            yield from future.result()
        except KilledWorker as error:
            message = "A trial keeps killing its worker, perhaps for lack of memory. Use fewer --jobs."
            raise ResourceError(message) from error
        except CancelledError as error:
            raise ResourceError("The Dask scheduler went away. Repeat the command to resume.") from error

    def _wait_for_a_worker(self) -> None:
        if not self._client.nthreads():
            log.info("Waiting for a Dask worker.")
            try:
                self._client.wait_for_workers(1, timeout=WORKER_WAIT_SECONDS)
            except TimeoutError as error:
                raise ResourceError(
                    "The Dask scheduler has no workers. Start one with `dask worker`."
                ) from error


@contextmanager
def cluster_workers(store: Store, k: int, resources: Resources) -> Iterator[Cluster]:
    with ExitStack() as stack:
        jobs = resources.jobs or 1
        if resources.scheduler:
            client = stack.enter_context(_connect(resources.scheduler))
            stack.callback(_free_workers, client)
        else:
            client = stack.enter_context(Client(stack.enter_context(_local(jobs)), set_as_default=False))
        threads = None if resources.scheduler else max(1, CPU_COUNT // jobs)
        site = Site(store.address, split_protocol_of(store), data_fingerprint(store), k, resources, threads)
        yield Cluster(client, site)


def _connect(address: str) -> Client:
    try:
        return Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ResourceError(f"There is no Dask scheduler at {address}. Check --scheduler.") from error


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
    """The cluster outlives the sweep, and should not keep U on its cards."""
    with suppress(OSError):
        client.run(_forget_problems, on_error="ignore")


@dataclass(frozen=True)
class _Job:
    """A callable, so that Dask does not search the trials for tasks of its own."""

    site: Site
    trials: Sequence[Trial]

    def __call__(self) -> list[Outcome]:
        kernels.use_threads(self.site.threads or 1)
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
    torch.cuda.empty_cache()
