"""One graph from its source into a store: the task that `compute` runs, here or on a cluster."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from eigen_service.cluster import run_on, run_tasks
from eigen_service.request import Request
from eigen_service.workspace import workspace_beside
from storage.graph import Graph
from storage.store import Store, check_destination, open_store, write_store
from storage.terminal import progress


@dataclass(frozen=True)
class Job:
    load: Callable[[], Graph]
    """Called where the job runs, so that neither graph nor vectors pass through a cluster's client."""
    request: Request
    out: Path
    overwrite: bool = False


@dataclass(frozen=True)
class Outcome:
    store: Path
    summary: dict[str, Any]
    seconds: float
    written: bool
    """False if the store already held this result."""


def run_all(jobs: Sequence[Job], scheduler: str | None = None) -> Iterator[Outcome]:
    """Yield each job's outcome as soon as it and those before it are done."""
    if scheduler:
        yield from run_on(scheduler, run, jobs)
    else:
        for job in jobs:
            yield from run_tasks(run, [job])


def run(job: Job) -> Outcome:
    started = time.perf_counter()
    with progress("Loading the graph"):
        graph = job.load()
    store = _finished(job, graph)
    if written := store is None:
        _compute(job, graph)
    summary = (store or open_store(job.out)).summary()
    return Outcome(job.out, summary, time.perf_counter() - started, written)


def _finished(job: Job, graph: Graph) -> Store | None:
    request = job.request
    return check_destination(
        job.out, graph, operator=request.operator, k=request.k, tol=request.tol, overwrite=job.overwrite
    )


def _compute(job: Job, graph: Graph) -> None:
    from eigen_service.pipeline import solve

    request = job.request
    with workspace_beside(job.out, f"{graph.fingerprint[:32]}-{request.operator}") as workspace:
        if _finished(job, graph):  # by the job that this one waited for
            return
        started = time.perf_counter()
        solution = solve(graph, request, workspace)
        provenance = {"solve_seconds": time.perf_counter() - started, "fallbacks": list(solution.fallbacks)}
        with progress("Writing the store"):
            write_store(job.out, graph, solution.spectrum, provenance=provenance, overwrite=job.overwrite)
