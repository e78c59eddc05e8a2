"""The spectra of many graphs at once, for callers in Python."""

import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from operator import index as as_index
from pathlib import Path
from typing import Any, Literal, overload

import numpy as np

from eigen_service.api import Eigenpairs, chosen_cache, sides_of
from eigen_service.each.gathering import Collection, gather
from eigen_service.each.packed import Packed
from eigen_service.each.solving import LARGE, solve
from eigen_service.jobs.caching import Status, waiting, warning_of
from eigen_service.request import Request
from eigen_storage.cache import Cache
from eigen_storage.cache.bundles import Bundle
from eigen_storage.console.terminal import progress
from eigen_storage.records.adjacency import Merge
from eigen_storage.records.graph import Operator
from eigen_storage.records.spectrum import Spectrum
from eigen_storage.records.unit_form import order_of

CACHED_NODES = 10_000
"""With fewer in all, small graphs are solved about as quickly as an entry is written."""


@dataclass(frozen=True, eq=False, repr=False)
class EigenpairsEach(Sequence[Eigenpairs]):
    """A sequence with an `Eigenpairs` for each graph. Their arrays are views of a few that it holds."""

    _packed: Packed
    _request: Request
    _ids: dict[int, np.ndarray]
    cache: Status
    """"hit", "miss" or "off", for the collection as a whole."""

    def __len__(self) -> int:
        return len(self._packed.nodes)

    @overload
    def __getitem__(self, index: int) -> Eigenpairs: ...

    @overload
    def __getitem__(self, index: slice) -> list[Eigenpairs]: ...

    def __getitem__(self, index: int | slice) -> Eigenpairs | list[Eigenpairs]:
        if isinstance(index, slice):
            return [self[at] for at in range(len(self))[index]]
        at, packed, request = range(len(self))[as_index(index)], self._packed, self._request
        ends, checks = packed.ends(at, order_of(request.operator)), packed.certificate(at)
        spectrum = Spectrum.of(
            request.operator, request.k, request.tol, ends, checks, packed.solver_names(at)
        )
        ids = self._ids[at] if at in self._ids else np.arange(packed.nodes[at])
        return Eigenpairs.in_memory(spectrum, ids, self.cache)

    def __iter__(self) -> Iterator[Eigenpairs]:
        return (self[at] for at in range(len(self)))

    def __repr__(self) -> str:
        return f"<EigenpairsEach of {len(self):,} graphs, k={self._request.k}, cache={self.cache!r}>"


def eigenpairs_each(
    graphs: Any,
    k: int,
    *,
    end: Literal["both", "top", "bottom"] = "both",
    operator: Operator = "gcn",
    tol: float = Request.tol,
    merge: Merge | None = None,
    cache: bool | str | Path = True,
    solver: str = Request.solver,
    device: str = Request.device,
    memory: int | None = None,
) -> EigenpairsEach:
    """`eigenpairs` for each graph of a collection, on all cores and with one cache entry.

    Args:
        graphs: A PyG data set or `Batch`, or a list or other iterable of what `eigenpairs` takes.
        k: Pairs per end. A graph that is too small for so many gets what `eigenpairs` would give it.
        end: As for `eigenpairs`, like `operator`, `tol`, `merge` and `cache`.
        solver: As for `eigenpairs`, like `device` and `memory`, for the graphs of 1,024 nodes or more.

    Raises:
        EigenError: A graph cannot be used or certified. The message gives its index.

    Examples:
        >>> paths = [[(0, 1)], [(0, 1), (1, 2), (2, 3)]]
        >>> [each.top.vectors.shape for each in eigenpairs_each(paths, 3, end="top")]
        [(2, 2), (4, 3)]
    """
    request = Request(k, operator, tol, solver, device, memory, sides=sides_of(end))
    collection = gather(graphs, merge)
    quick = collection.starts[-1] < CACHED_NODES and np.diff(collection.starts).max(initial=0) < LARGE
    opened = None if quick else chosen_cache(cache)
    packed, status = _through(opened, collection, request) if opened else (_solve(collection, request), "off")
    return EigenpairsEach(packed, request, collection.ids, status)


def _through(cache: Cache, collection: Collection, request: Request) -> tuple[Packed, Status]:
    """A cache that fails costs time and a warning, and never the result."""
    bundle = Bundle(cache, collection.fingerprint, request.operator, request.k, request.tol, request.sides)
    with ExitStack() as turn:
        with warning_of(cache, "Cannot read the cache"):
            if not (found := bundle.find()):
                with suppress(OSError), waiting():
                    turn.enter_context(bundle.lease())
                found = bundle.find()  # the result of whoever held the lease before
            if found:
                return Packed(**found), "hit"
        started = time.perf_counter()
        packed = _solve(collection, request)
        nodes, edges = collection.adjacency.shape[0], collection.adjacency.nnz // 2
        about = {"name": f"{len(packed.nodes)}-graphs", "nodes": nodes, "edges": edges}
        with warning_of(cache, "The result was not added to the cache"), progress("Adding to the cache"):
            bundle.add(packed._asdict(), about, {"solve_seconds": time.perf_counter() - started})
        return packed, "miss"


def _solve(collection: Collection, request: Request) -> Packed:
    if (nodes := int(collection.starts[-1])) < CACHED_NODES:
        return solve(collection, request, lambda done: None)
    with progress(f"Solving {len(collection.starts) - 1:,} graphs", total=nodes) as report:
        return solve(collection, request, report)
