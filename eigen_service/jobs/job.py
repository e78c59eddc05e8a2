"""One graph from its source into a store: the task that `compute` runs, here or on a cluster."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

from eigen_service.jobs.caching import Status, spectrum_of, waiting
from eigen_service.jobs.resuming import URL_WORK, drop_forgotten, workspace_beside
from eigen_service.linalg.workspace import Workspace
from eigen_service.request import Request
from eigen_service.runtime.cluster import run_on
from eigen_storage.cache import open_cache
from eigen_storage.cache.entries import key_of
from eigen_storage.console.terminal import progress
from eigen_storage.records.graph import Graph
from eigen_storage.store import Store, check_destination, open_store, write_store
from eigen_storage.system.files.folders import folder_for
from eigen_storage.system.places import Folder, Place, locate


@dataclass(frozen=True)
class Job:
    load: Callable[[], Graph]
    """Called where the job runs, so that neither graph nor vectors pass through a cluster's client."""
    request: Request
    out: str
    """An absolute path or a URL, as is `cache`. Credentials are those of the process that runs the job."""
    overwrite: bool = False
    cache: str | None = None
    """None is the cache folder of the user who runs the job."""
    use_cache: bool = True


@dataclass(frozen=True)
class Outcome:
    summary: dict[str, Any]
    seconds: float
    written: bool
    """False if the store already held this result. Nothing was computed then, so it counts as a hit."""
    cache: Status


def destinations(names: Sequence[str], out: str | None) -> list[Place]:
    """`out` is the store of a single graph, and the folder for the stores of several."""
    if len(names) == 1:
        return [locate("eig.zarr" if out is None else out)]
    return [locate("." if out is None else out) / f"{name}.zarr" for name in names]


def run_all(jobs: Sequence[Job], scheduler: str | None = None) -> Iterator[Outcome]:
    """Yield each job's outcome as soon as it and those before it are done."""
    return run_on(scheduler, run, jobs) if scheduler else map(run, jobs)


def run(job: Job) -> Outcome:
    started = time.perf_counter()
    with progress("Loading the graph"):
        graph = job.load()
    out = locate(job.out)
    status = None if _finished(job, out, graph) else _write(job, out, graph)
    summary = open_store(out).summary()
    seconds = time.perf_counter() - started
    return Outcome(summary, seconds, status is not None, status or ("hit" if job.use_cache else "off"))


def _finished(job: Job, out: Place, graph: Graph) -> Store | None:
    request = job.request
    return check_destination(
        out, graph, operator=request.operator, k=request.k, tol=request.tol, overwrite=job.overwrite
    )


def _write(job: Job, out: Place, graph: Graph) -> Status | None:
    """None if a job that this one had to wait for wrote the same store."""
    cache = open_cache(job.cache) if job.use_cache else None
    with _workspace(out, key_of(graph.fingerprint, job.request.operator)) as workspace:
        if _finished(job, out, graph):
            return None
        answer = spectrum_of(graph, job.request, cache, workspace)
        provenance = {"cache": answer.status, **answer.provenance}
        with progress("Writing the store"):
            write_store(out, graph, answer.spectrum, provenance=provenance, overwrite=job.overwrite)
        return answer.status


@contextmanager
def _workspace(out: Place, key: str) -> Iterator[Workspace]:
    """Jobs with the same `out` take turns in it."""
    beside = out.path if isinstance(out, Folder) else folder_for(out.address, URL_WORK)
    with ExitStack() as stack:
        with waiting():
            workspace = stack.enter_context(workspace_beside(beside, key))
        drop_forgotten()
        yield workspace
