"""One timed solve, in a process of its own: `python -m benchmarks.solvers.contenders NAME FOLDER`.

Each peer gets the finished operator and the residual bound of each end, and is timed for its solve alone.
We are timed from the adjacency matrix to a certified spectrum.
"""

import json
import os
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import scipy.sparse as sp
from numpy.typing import DTypeLike
from scipy.sparse.linalg import LinearOperator, eigsh, splu

from eigen_service.operator import precision
from storage.graph import Graph

Answer = dict[str, list[float]]
"""The values of each end, in any order."""
Bounds = dict[str, float]
WHICH = {"top": "LA", "bottom": "SA"}


def arpack(matrix: sp.csr_array, k: int, bounds: Bounds, dtype: DTypeLike) -> Answer:
    matrix = matrix.astype(dtype)
    return {side: eigsh(matrix, k, which=WHICH[side], tol=tol)[0].tolist() for side, tol in bounds.items()}


def shift_invert(matrix: sp.csr_array, k: int, bounds: Bounds) -> Answer:
    """The top, as an expert would run it: with a symmetric factorisation just above 1."""
    sigma = 1 + 1e-8
    shifted = sp.csc_array(matrix - sigma * sp.eye_array(matrix.shape[0]))
    lu = splu(shifted, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
    inverse = LinearOperator(matrix.shape, lu.solve, dtype=float)
    return {"top": eigsh(matrix, k, sigma=sigma, OPinv=inverse, tol=bounds["top"])[0].tolist()}


def primme(matrix: sp.csr_array, k: int, bounds: Bounds) -> Answer:
    from primme import eigsh

    options = {"maxBlockSize": 8, "aNorm": 1.0}
    return {
        side: eigsh(matrix.astype(precision(tol)), k, which=WHICH[side], tol=tol, **options)[0].tolist()
        for side, tol in bounds.items()
    }


def lapack(matrix: sp.csr_array, k: int, bounds: Bounds) -> Answer:
    values = np.linalg.eigh(matrix.toarray())[0]
    return {"top": values[-k:].tolist(), "bottom": values[:k].tolist()}


def slepc(matrix: sp.csr_array, k: int, bounds: Bounds) -> Answer:
    from petsc4py import PETSc
    from slepc4py import SLEPc

    n, world = matrix.shape[0], PETSc.COMM_WORLD
    rows = matrix[n * world.rank // world.size : n * (world.rank + 1) // world.size]
    operator = PETSc.Mat().createAIJ([(rows.shape[0], n)] * 2, csr=(rows.indptr, rows.indices, rows.data))
    answer = {}
    for side, tol in bounds.items():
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
    from eigen_service.pipeline import solve
    from eigen_service.request import Request

    solution = solve(graph, Request(k, **settings))
    assert not solution.fallbacks, solution.fallbacks
    ends = solution.spectrum.ends
    bounds = {side: end.bound for side, end in ends.items()}
    return {**{side: end.values.tolist() for side, end in ends.items()}, "bounds": bounds}


PEERS: dict[str, Callable[[sp.csr_array, int, Bounds], Answer]] = {
    "SLEPc": slepc,
    "ARPACK 32": partial(arpack, dtype=np.float32),
    "ARPACK 64": partial(arpack, dtype=np.float64),
    "PRIMME": primme,
    "shift-invert": shift_invert,
    "LAPACK": lapack,
}
OURS: dict[str, dict[str, object]] = {"ours": {}, "ours on SLEPc": {"ranks": 2}}


def legs(contender: str, bounds: Bounds) -> list[tuple[str, tuple[str, ...]]]:
    """The solves that make up a contender's answer, each as a method and its ends.

    Nobody knows a shift for the bottom in advance, so shift-invert leaves that end to plain ARPACK.
    """
    if contender in (*OURS, "LAPACK"):
        return [(contender, tuple(bounds))]
    plain = f"ARPACK {8 * precision(bounds['bottom']).itemsize}"
    return [(plain if contender == "shift-invert" else contender, ("bottom",)), (contender, ("top",))]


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
        run = partial(PEERS[name], graph.operator("gcn"), task["k"], task["bounds"])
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
