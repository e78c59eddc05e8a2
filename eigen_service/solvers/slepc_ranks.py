"""What each MPI rank runs: `python -m eigen_service.solvers.slepc_ranks FOLDER`."""

import json
import os
import sys
import traceback
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from eigen_service.linalg.layout import WIDTH
from eigen_service.transforms.filters import Chebyshev
from eigen_storage.errors import SolverError

JOB, VECTORS, CONVERGED = "job.json", "vectors.npy", "converged.txt"
MATRIX = ("indptr", "indices", "data")
RESTARTS = 300

ONE_HOST = {
    "OMPI_MCA_btl": "self,sm",
    "OMPI_MCA_pml": "ob1",
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
}
"""Keeps Open MPI on shared memory, where it opens no network port, and lets it start in containers."""
ALLOCATIONS = ("SLURM_JOB_ID", "PBS_NODEFILE", "LSB_JOBID", "PE_HOSTFILE")
"""Inside a batch job, mpiexec may spread over several hosts."""


@dataclass(frozen=True)
class RankJob:
    sign: int
    chebyshev: dict[str, Any]
    locked: list[tuple[str, list[int]]]
    """Files of stacks, and which of their columns to project out."""
    count: int
    basis: int
    tolerance: float
    seed: int


class ShellMatrix:
    """f(A) as a PETSc shell matrix."""

    def __init__(self, matrix: Any, chebyshev: Chebyshev) -> None:
        self.matrix, self.chebyshev = matrix, chebyshev
        self.x, self.y = matrix.createVecs()

    def product(self, x: np.ndarray) -> np.ndarray:
        self.x.array = x
        self.matrix.mult(self.x, self.y)
        return self.y.array_r

    def mult(self, _: Any, x: Any, y: Any) -> None:
        y.array = self.chebyshev.on_vector(self.product, x.array_r)


def run(folder: Path, parallel: bool = False) -> None:
    if not parallel:
        for name, value in (ONE_HOST | {"OMPI_MCA_ess_singleton_isolated": "1"}).items():
            os.environ.setdefault(name, value)
    from petsc4py import PETSc

    try:
        _solve(folder, PETSc.COMM_WORLD if parallel else PETSc.COMM_SELF)
    except PETSc.Error as error:
        raise SolverError(f"PETSc reported: {str(error).splitlines()[-1]}") from error


def _solve(folder: Path, comm: Any) -> None:
    from petsc4py import PETSc
    from slepc4py import SLEPc

    job = RankJob(**json.loads((folder / JOB).read_text()))
    indptr, indices, data = (np.load(folder / f"{part}.npy", mmap_mode="r") for part in MATRIX)
    n = len(indptr) - 1
    rows = slice(n * comm.rank // comm.size, n * (comm.rank + 1) // comm.size)
    entries, sizes = slice(indptr[rows.start], indptr[rows.stop]), [(rows.stop - rows.start, n)] * 2
    starts = (indptr[rows.start : rows.stop + 1] - entries.start).astype(PETSc.IntType)
    csr = starts, indices[entries].astype(PETSc.IntType), job.sign * data[entries]
    matrix = PETSc.Mat().createAIJ(sizes, csr=csr, comm=comm)
    filtered = PETSc.Mat().createPython(sizes, ShellMatrix(matrix, Chebyshev(**job.chebyshev)), comm=comm)

    def vector(values: np.ndarray) -> Any:
        return PETSc.Vec().createWithArray(np.array(values, float), sizes[0], comm=comm)

    eps = SLEPc.EPS().create(comm)
    eps.setOperators(filtered)
    eps.setProblemType(SLEPc.EPS.ProblemType.HEP)
    eps.setWhichEigenpairs(SLEPc.EPS.Which.LARGEST_REAL)
    eps.setDimensions(job.count, job.basis)
    eps.setConvergenceTest(SLEPc.EPS.Conv.ABS)
    eps.setTolerances(job.tolerance, RESTARTS)
    eps.setDeflationSpace([vector(column) for column in _locked(job, rows)])
    eps.setInitialSpace(vector(np.random.default_rng([job.seed, comm.rank]).standard_normal(sizes[0][0])))
    eps.solve()

    # At its iteration limit SLEPc returns quietly, with fewer pairs.
    _write(eps, min(eps.getConverged(), job.count), matrix.createVecRight(), folder / VECTORS, rows)
    if comm.rank == 0:
        (folder / CONVERGED).write_text(str(eps.getConverged()))
    for each in (eps, filtered, matrix):
        each.destroy()


def _locked(job: RankJob, rows: slice) -> Iterator[np.ndarray]:
    for file, columns in job.locked:
        stack = np.load(file, mmap_mode="r")
        yield from (stack[column // WIDTH, rows, column % WIDTH] for column in columns)


def _write(eps: Any, count: int, vector: Any, file: Path, rows: slice) -> None:
    """Plain writes, not a shared map: ranks on different hosts would overwrite each other's pages."""
    stack = np.load(file, mmap_mode="r")
    with file.open("r+b") as out:
        for first in range(0, count, WIDTH):
            tile = np.zeros((rows.stop - rows.start, WIDTH), stack.dtype)
            for column in range(first, min(first + WIDTH, count)):
                eps.getEigenvector(column, vector)
                tile[:, column - first] = vector.array_r
            out.seek(stack.offset + first // WIDTH * stack.strides[0] + rows.start * stack.strides[1])
            out.write(tile.data)


if __name__ == "__main__":
    try:
        run(Path(sys.argv[1]), parallel=True)
    except BaseException:
        # An orderly exit would wait in MPI_Finalize for ranks that are themselves waiting for this one.
        traceback.print_exc()
        os._exit(1)
