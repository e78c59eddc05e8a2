"""A graph's spectrum at the least cost: from the cache, from fewer cached pairs, or from scratch."""

import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from functools import partial
from logging import getLogger
from typing import Any, Literal

from eigen_service.linalg.workspace import Workspace
from eigen_service.request import Request
from eigen_service.runtime.cluster import current_worker
from eigen_service.runtime.forks import where_numba_works
from eigen_storage.cache import Cache, Found
from eigen_storage.console.terminal import progress
from eigen_storage.errors import DamagedError, RemoteError, reason
from eigen_storage.records.graph import Graph
from eigen_storage.records.spectrum import Spectrum

log = getLogger(__name__)

Status = Literal["hit", "miss", "extended", "off"]


@dataclass(frozen=True, eq=False)
class Answer:
    spectrum: Spectrum
    status: Status
    provenance: dict[str, Any]
    """What the spectrum cost whoever computed it, and which solvers gave way."""


def spectrum_of(
    graph: Graph, request: Request, cache: Cache | None, workspace: Workspace | None = None
) -> Answer:
    """The certified spectrum. A cache that fails costs time and a warning, and never the result.

    The vectors may be files of `workspace`, and are then valid until it closes.
    """
    if cache is None:
        return replace(_solve(graph, request, workspace, None), status="off")
    with ExitStack() as turn:
        start = None
        with warning_of(cache, "Cannot read the cache"):
            if hit := _look_up(graph, request, cache):
                return hit
            # A cache that takes no lease will take no entry either, and is reported then.
            with suppress(OSError), waiting():
                turn.enter_context(
                    cache.lease(graph, request.operator, request.k, request.tol, request.sides)
                )
            if hit := _look_up(graph, request, cache):  # the result of whoever held the lease before
                return hit
            start = cache.find_start(graph, request.operator, request.k, request.sides)
        answer = _solve(graph, request, workspace, start)
        with warning_of(cache, "The result was not added to the cache"), progress("Adding to the cache"):
            return replace(answer, spectrum=cache.add(graph, answer.spectrum, answer.provenance))
        return answer


def waiting() -> AbstractContextManager:
    """On a Dask worker, free this thread meanwhile: the job that is waited for may need it for its tasks."""
    if current_worker() is None:
        return nullcontext()
    from distributed import worker_client

    return worker_client()


def _look_up(graph: Graph, request: Request, cache: Cache) -> Answer | None:
    with progress("Reading the cache"):
        found = cache.find(graph, request.operator, request.k, request.tol, request.sides)
    if found is None:
        return None
    cost = {name: found.provenance.get(name) for name in ("solve_seconds", "fallbacks")}
    computed = {name: found.provenance.get(name) for name in ("user", "host", "created", "versions")}
    return Answer(found.spectrum, "hit", {**cost, "computed": computed})


def _solve(graph: Graph, request: Request, workspace: Workspace | None, start: Found | None) -> Answer:
    from eigen_service.pipeline.solving import solve  # with Numba, which a hit has no use for

    if start:
        log.info(
            "Going on from %d cached pairs per end.",
            max(len(end.values) for end in start.spectrum.ends.values()),
        )
    started = time.perf_counter()
    try:
        solution = where_numba_works(
            partial(solve, graph, request, workspace, start=start.spectrum if start else None)
        )
    except DamagedError, RemoteError:
        if start is None:
            raise
        # Another worker reads the entry afresh, and may not reach it, or find it pruned.
        log.warning("The cached pairs cannot be read any more, so all are computed.")
        return _solve(graph, request, workspace, None)
    seconds = time.perf_counter() - started + (start.provenance.get("solve_seconds", 0) if start else 0)
    provenance = {"solve_seconds": seconds, "fallbacks": list(solution.fallbacks)}
    return Answer(solution.spectrum, "extended" if start else "miss", provenance)


@contextmanager
def warning_of(cache: Cache, failure: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        log.warning("%s %s: %s.", failure, cache, reason(error))
