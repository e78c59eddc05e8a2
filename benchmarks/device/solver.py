"""The solver on a card: checked against the CPU's results, then timed beside CuPy's `eigsh`."""

import signal
import statistics
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.solvers import graphs
from eigen_service.certify.verification import verify
from eigen_service.pipeline.solving import solve
from eigen_service.request import Request
from eigen_service.runtime import memory
from eigen_storage.records.graph import Graph
from eigen_storage.records.spectrum import Spectrum

Row = dict[str, float | str]

GRAPHS = {
    "cora": ("pyg/Planetoid/Cora", 2708, 5278),
    "pubmed": ("pyg/Planetoid/PubMed", 19_717, 44_324),
    "ogbn-arxiv": ("graphs/ogbn-arxiv", 169_343, 1_157_799),
}
"""Each one's folder, nodes and edges."""
RUNS = 3
PATIENCE = 25
"""The seconds after which the peer is stopped."""


def check(name: str, k: int, data: Path | None, device: str, room: int = 0, **settings: Any) -> Row:
    """One solve on each device. `room` limits memory to so many vectors."""
    label, graph = graph_of(name, data)
    limit = memory.resident(graph) + 4 * room * graph.nodes if room else None
    _, spectrum = _solve(graph, k, device, memory=limit, **settings)
    return {"graph": label, **_compare(graph, spectrum, _solve(graph, k, "cpu", **settings)[1])}


def race(name: str, k: int, data: Path | None, device: str) -> Row:
    """From the adjacency matrix in memory to a certified spectrum on the host, in a warm process."""
    label, graph = graph_of(name, data)
    on_cpu, expected = _solve(graph, k, "cpu")
    row: Row = {"graph": label, **_compare(graph, _solve(graph, k, device)[1], expected)}
    seconds = statistics.median(_solve(graph, k, device)[0] for _ in range(RUNS))
    row |= {"seconds": seconds, "CPU seconds": on_cpu}
    if device == "cpu":
        return row
    peer, wrong = _cupy(graph, expected)
    if wrong is None:
        return row | {"CuPy seconds": f"> {peer:.0f}", "ratio": f"> {peer / seconds:.1f}"}
    return row | {"CuPy seconds": peer, "ratio": peer / seconds, "CuPy's wrong values": wrong}


def graph_of(name: str, data: Path | None) -> tuple[str, Graph]:
    folder, nodes, edges = GRAPHS[name]
    if data and (data / folder).is_dir():
        return name, graphs.load(name, data)
    return f"synthetic, of {name}'s size", graphs.communities(nodes, edges)


def _solve(graph: Graph, k: int, device: str, **settings: Any) -> tuple[float, Spectrum]:
    started = time.perf_counter()
    solution = solve(graph, Request(k, solver="block", device=device, **settings))
    if solution.fallbacks:
        raise AssertionError(solution.fallbacks[0])
    return time.perf_counter() - started, solution.spectrum


def _compare(graph: Graph, spectrum: Spectrum, expected: Spectrum) -> Row:
    """`verify` measures the vectors and probes for missing values again, on the CPU."""
    apart = 0.0
    for side, end in expected.ends.items():
        values = spectrum.ends[side].known_values
        np.testing.assert_allclose(values, end.known_values, rtol=0, atol=end.bound)
        apart = max(apart, float(np.abs(values - end.known_values).max()))
    verdict = verify(graph, spectrum)
    return {"values apart": apart, "residual": verdict.worst_residual, "orthogonality": verdict.orthogonality}


def _cupy(graph: Graph, expected: Spectrum) -> tuple[float, int | None]:
    """Its seconds for both ends, and how many of its values are wrong, or None if it was stopped.

    It gets the finished operator on the card in float32, a warm-up and our bounds. Its vectors stay there.
    """
    import cupy
    from cupyx.scipy.sparse import csr_matrix
    from cupyx.scipy.sparse.linalg import eigsh

    def stop(*_: object) -> None:
        raise TimeoutError

    matrix, k, wrong = csr_matrix(graph.operator("gcn").astype(np.float32)), expected.k, 0
    eigsh(matrix, 8, which="LA", maxiter=100)
    before, started = signal.signal(signal.SIGALRM, stop), time.perf_counter()
    signal.alarm(PATIENCE)
    try:
        for end, which in ((expected.top, "LA"), (expected.bottom, "SA")):
            values = eigsh(matrix, k, which=which, ncv=max(2 * k, 128), tol=end.bound)[0].get()
            wrong += np.count_nonzero(np.abs(np.sort(values) - np.sort(end.values)) > 2 * end.bound)
        return time.perf_counter() - started, int(wrong)
    except TimeoutError:
        return PATIENCE, None
    finally:
        signal.alarm(0)
        signal.signal(signal.SIGALRM, before)
        cupy.get_default_memory_pool().free_all_blocks()


CASES: dict[str, Callable[[Path | None, str], Row]] = {
    "solver: cora, k=256": partial(check, "cora", 256),
    "solver: cora, k=64, in float64": partial(check, "cora", 64, operator="sym", tol=1e-9),
    "solver: pubmed, k=256, in room for 550 vectors": partial(check, "pubmed", 256, room=550),
    "solver: pubmed, k=1024": partial(race, "pubmed", 1024),
    "solver: ogbn-arxiv, k=32": partial(race, "ogbn-arxiv", 32),
    "solver: ogbn-arxiv, k=1024": partial(race, "ogbn-arxiv", 1024),
}
