"""The spectrum of a graph that is already in memory, for callers in Python."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from eigen_service.jobs.caching import Status, spectrum_of
from eigen_service.pipeline import tiny
from eigen_service.request import Request
from eigen_storage.cache import Cache, open_cache
from eigen_storage.errors import InputError
from eigen_storage.readers.objects import edges_only, node_ids
from eigen_storage.records.adjacency import Merge
from eigen_storage.records.graph import Graph, Operator
from eigen_storage.records.spectrum import SIDES, End, Sides, Spectrum

ENDS: dict[str, Sides] = {"both": SIDES, "top": ("top",), "bottom": ("bottom",)}


@dataclass(frozen=True, eq=False)
class EndInMemory(End):
    vectors: np.ndarray


@dataclass(frozen=True, eq=False, kw_only=True)
class Eigenpairs(Spectrum):
    """A spectrum whose arrays are plain NumPy ones, and the caller's own."""

    top: EndInMemory
    bottom: EndInMemory
    ids: np.ndarray
    """(n,): row i of the vectors belongs to the node `ids[i]`."""
    cache: Status

    @classmethod
    def in_memory(cls, spectrum: Spectrum, ids: np.ndarray, cache: Status) -> Eigenpairs:
        ends: dict[str, Any] = {side: _in_memory(getattr(spectrum, side)) for side in SIDES}
        return cls(**vars(spectrum) | ends, ids=ids, cache=cache)


def eigenpairs(
    graph: Any,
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
) -> Eigenpairs:
    """The `k` outermost eigenpairs at either end, or both, of a graph's spectrum, certified complete.

    Args:
        graph: An adjacency matrix, a PyG `Data`, a NetworkX graph, or a 2×E or E×2 array of edges.
            It is made undirected, and its self-loops are dropped.
        k: Pairs per end. One end has at most n, and two ends share the n between them.
        end: The top is the largest values, descending, and the bottom the smallest, ascending.
        operator: "gcn" is D^-1/2 (A + I) D^-1/2, and "sym" the same without I. Their low frequencies are
            the top. "laplacian" is D - A, whose low frequencies are the bottom.
        tol: The largest residual norm, from 1e-9 up. A crowded end gets a tighter bound.
        merge: How to combine an edge's unequal weights, which are otherwise an error.
        cache: A folder or URL; True for `EIGEN_CACHE` or else the user's own; False for none.
        solver: "auto", "block", "slepc", "arpack" or "dense".
        device: "cpu"; "cuda" for the block solver; or "auto", which takes a card where that is quicker.
        memory: The most bytes to use.

    Raises:
        EigenError: The input cannot be used, or the result does not fit or cannot be certified.

    >>> eigenpairs([(0, 1), (1, 2), (2, 3)], k=2, end="top", operator="sym").top.values.round(6).tolist()
    [1.0, 0.5]
    """
    request = Request(k, operator, tol, solver, device, memory, sides=sides_of(end))
    simple = edges_only(graph, merge)
    spectrum, status = _find(simple, request, cache)
    return Eigenpairs.in_memory(spectrum, node_ids(graph, simple), status)


def sides_of(end: str) -> Sides:
    if end not in ENDS:
        raise InputError(f"`end` must be one of {', '.join(ENDS)}, not {end!r}.")
    return ENDS[end]


def _find(graph: Graph, request: Request, cache: bool | str | Path) -> tuple[Spectrum, Status]:
    if graph.nodes < tiny.NODES:
        return tiny.solve(graph, request), "off"
    answer = spectrum_of(graph, request, chosen_cache(cache))
    return answer.spectrum, answer.status


def chosen_cache(cache: bool | str | Path) -> Cache | None:
    if cache is True:
        return open_cache(os.environ.get("EIGEN_CACHE") or None)
    return None if cache in (False, None) else open_cache(cache)


def _in_memory(end: End) -> EndInMemory:
    vectors = np.ascontiguousarray(end.vectors[:, :])
    return EndInMemory(end.values, vectors, end.residuals, end.bound, end.next_value)
