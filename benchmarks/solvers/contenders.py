"""One timed solve, in a process of its own: `python -m benchmarks.solvers.contenders NAME FOLDER`.

Each peer gets the finished operator and what we know of each end, and is timed for its solve alone.
We are timed from the adjacency matrix to a certified spectrum.
"""

import json
import os
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import DTypeLike
from scipy.sparse.linalg import LinearOperator, eigsh, splu

from eigen_service.linalg.operator import precision
from eigen_storage.records.graph import Graph

Answer = dict[str, list[float]]
"""The values of each end, in any order."""
WHICH = {"top": "LA", "bottom": "SA"}


class PeerEnd(NamedTuple):
    """The residual bound, and the values that turn it into a peer's own kind of tolerance."""

    bound: float
    first: float
    last: float


Ends = dict[str, PeerEnd]


def arpack(matrix: sp.csr_array, k: int, ends: Ends, dtype: DTypeLike) -> Answer:
    """Its tolerance is relative to each value."""
    matrix = matrix.astype(dtype)
    return {
        side: eigsh(matrix, k, which=WHICH[side], tol=end.bound / abs(end.first))[0].tolist()
        for side, end in ends.items()
    }


def shift_invert(matrix: sp.csr_array, k: int, ends: Ends) -> Answer:
    """As an expert would run it: with a symmetric factorisation, from just outside the spectrum."""
    answer = {}
    for side, end in ends.items():
        sigma = 1 + 1e-8 if side == "top" else eigsh(matrix, 1, which="SA", tol=1e-3)[0][0] - 1e-3
        shifted = sp.csc_array(matrix - sigma * sp.eye_array(matrix.shape[0]))
        lu = splu(shifted, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
        inverse, tol = LinearOperator(matrix.shape, lu.solve, dtype=float), end.bound / abs(sigma - end.last)
        answer[side] = eigsh(matrix, k, sigma=sigma, OPinv=inverse, tol=tol)[0].tolist()
    return answer


def primme(matrix: sp.csr_array, k: int, ends: Ends) -> Answer:
    from primme import eigsh

    options = {"maxBlockSize": 8, "aNorm": 1.0}
    return {
        side: eigsh(matrix.astype(precision(tol)), k, which=WHICH[side], tol=tol, **options)[0].tolist()
        for side, (tol, _, _) in ends.items()
    }


def lapack(matrix: sp.csr_array, k: int, ends: Ends) -> Answer:
    values = np.linalg.eigh(matrix.toarray())[0]
    return {"top": values[-k:].tolist(), "bottom": values[:k].tolist()}


def slepc(matrix: sp.csr_array, k: int, ends: Ends) -> Answer:
    from petsc4py import PETSc
    from slepc4py import SLEPc

    n, world = matrix.shape[0], PETSc.COMM_WORLD
    rows = matrix[n * world.rank // world.size : n * (world.rank + 1) // world.size]
    operator = PETSc.Mat().createAIJ([(rows.shape[0], n)] * 2, csr=(rows.indptr, rows.indices, rows.data))
    answer = {}
    for side, (tol, _, _) in ends.items():
        eps = SLEPc.EPS().create()
        eps.setOperators(operator)
        eps.setProblemType(SLEPc.EPS.ProblemType.HEP)
        eps.setWhichEigenpairs(
            SLEPc.EPS.Which.LARGEST_REAL if side == "top" else SLEPc.EPS.Which.SMALLEST_REAL
        )
        eps.setDimensions(k)
        eps.setConvergenceTest(SLEPc.EPS.Conv.ABS)
        eps.setTolerances(tol)
        eps.solve()
        answer[side] = [eps.getEigenvalue(i).real for i in range(eps.getConverged())]
        eps.destroy()
    return answer


def ours(graph: Graph, k: int, **settings: object) -> dict[str, object]:
    from eigen_service.pipeline.solving import solve
    from eigen_service.request import Request

    solution = solve(graph, Request(k, **settings))
    assert not solution.fallbacks, solution.fallbacks
    ends = solution.spectrum.ends
    bounds = {side: end.bound for side, end in ends.items()}
    return {**{side: end.values.tolist() for side, end in ends.items()}, "bounds": bounds}


PEERS: dict[str, Callable[[sp.csr_array, int, Ends], Answer]] = {
    "SLEPc": slepc,
    "ARPACK 32": partial(arpack, dtype=np.float32),
    "ARPACK 64": partial(arpack, dtype=np.float64),
    "PRIMME": primme,
    "shift-invert top": shift_invert,
    "shift-invert both": shift_invert,
    "LAPACK": lapack,
}
OURS: dict[str, dict[str, object]] = {"ours": {}, "ours on SLEPc": {"ranks": 2}}


def legs(contender: str, ends: Ends) -> list[tuple[str, tuple[str, ...]]]:
    """The solves that make up a contender's answer, each as a method and its ends."""
    if contender in (*OURS, "LAPACK"):
        return [(contender, tuple(ends))]
    plain = f"ARPACK {8 * precision(ends['bottom'].bound).itemsize}"
    return [(plain if contender == "shift-invert top" else contender, ("bottom",)), (contender, ("top",))]


def main(name: str, folder: Path) -> None:
    task = json.loads((folder / "task.json").read_text())
    graph = Graph(sp.load_npz(folder / "adjacency.npz"))
    if name in OURS:
        # Loading the compiled kernels belongs to the whole command's time, as a peer's imports do.
        for nodes, k in ((20_000, 2), (1500, 150)):
            chain = sp.diags_array([1.0, 1.0], offsets=[1, -1], shape=(nodes, nodes), format="csr")
            ours(Graph(chain), k, solver="block")
        run = partial(ours, graph, task["k"], **OURS[name])
    else:
        ends = {side: PeerEnd(*end) for side, end in task["ends"].items()}
        run = partial(PEERS[name], graph.operator("gcn"), task["k"], ends)
        if name == "SLEPc":
            from slepc4py import SLEPc  # noqa: F401  (starts MPI)
    (folder / "started").touch()
    started = time.perf_counter()
    answer = run()
    own = folder / f"{os.getpid()}.json"  # every rank has an answer
    own.write_text(json.dumps({"seconds": time.perf_counter() - started, **answer}))
    own.replace(folder / "answer.json")


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
