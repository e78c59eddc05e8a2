"""SLEPc's Krylov-Schur on the filtered operator, in this process or on MPI ranks.

Matrix and vectors go through files, so that each rank reads and writes only its own rows (`slepc_ranks`).
"""

import ctypes
import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from eigen_service.linalg.layout import WIDTH, Stacked, panels_for
from eigen_service.linalg.workspace import Workspace
from eigen_service.runtime.cores import parallel_blas, thread_count
from eigen_service.solvers import slepc_ranks
from eigen_service.solvers.base import LARGEST_INT32, Eigenproblem
from eigen_storage.errors import ResourceError, SolverError

PR_SET_PDEATHSIG = 1
PADDING = 8
"""The most rows that SLEPc adds to align a vector."""
ANY_CPUS = {
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    "PRTE_MCA_hwloc_default_binding_policy": "none",
}
"""Open MPI would refuse more ranks than cores, however many hyperthreads those have. It would also pin each
rank, with all its threads, to a core that this process's affinity may not even allow."""


def solve(problem: Eigenproblem) -> Stacked:
    if not _installed():
        raise SolverError("petsc4py and slepc4py are not installed (environment.yml has them)")
    operator, request, workspace = problem.operator, problem.request, problem.workspace
    # SLEPc keeps the deflated vectors in one array with the basis, and one more for the residual.
    vectors = sum(map(len, operator.locked)) + problem.one_vector_sizes()[1] + 1
    require_indices(operator.matrix.indptr, vectors, request.ranks)
    workspace.clear("ranks-*")  # of a job that was killed
    # NFS keeps a mapped file, and so its folder. After an error, the traceback may still hold such a map.
    with tempfile.TemporaryDirectory(
        dir=workspace.folder, prefix="ranks-", ignore_cleanup_errors=True
    ) as name:
        folder = Path(name)
        job = _prepare(problem, folder)
        if request.ranks:
            _launch(folder, request.ranks, request.launcher)
        else:
            with parallel_blas(operator.size):
                slepc_ranks.run(folder)
        converged = min(int((folder / slepc_ranks.CONVERGED).read_text()), job.count)
        found = Stacked(folder / slepc_ranks.VECTORS, converged)
        return workspace.keep(Stacked(found.open()[: panels_for(converged)], converged))


def require_indices(indptr: np.ndarray, vectors: int, ranks: int | None) -> None:
    """Refuse a matrix, or so many vectors of its size, that a rank's share would overflow PETSc's integers.

    SLEPc does not check the offsets into its basis, and would write outside it.
    """
    n = len(indptr) - 1

    def largest_share(ranks: int) -> int:
        cuts = n * np.arange(ranks + 1) // ranks
        rows = int(np.diff(cuts).max()) + PADDING
        return max(rows * vectors, int(np.diff(indptr[cuts]).max()))

    if max(n, largest_share(ranks or 1)) <= LARGEST_INT32 or not _installed() or _has_wide_indices():
        return
    remedy = "Build PETSc --with-64-bit-indices."
    if n <= LARGEST_INT32:
        # With room to spare, since the other end or a later round may need more vectors.
        enough = next(2**power for power in range(1, 32) if 1.5 * largest_share(2**power) <= LARGEST_INT32)
        remedy = f"Use `eigen-service compute --ranks {enough}`, or build PETSc --with-64-bit-indices."
    raise ResourceError(
        f"{vectors:,} vectors on {n:,} nodes with {indptr[-1]:,} matrix entries overflow "
        f"SLEPc's 32-bit indices. {remedy}"
    )


def _installed() -> bool:
    return bool(find_spec("petsc4py") and find_spec("slepc4py"))


def _has_wide_indices() -> bool:
    """Asked of another process, since PETSc brings in MPI, and this one may have to launch the ranks."""
    code = "from petsc4py.lib import ImportPETSc; print(ImportPETSc().IntType.__name__)"
    return subprocess.run([sys.executable, "-c", code], capture_output=True).stdout == b"int64\n"


def _prepare(problem: Eigenproblem, folder: Path) -> slepc_ranks.RankJob:
    operator = problem.operator
    for part in slepc_ranks.MATRIX:
        np.save(folder / f"{part}.npy", getattr(operator.matrix, part))
    count, basis = problem.one_vector_sizes()
    locked = [(Workspace(folder).keep(pairs.vectors), pairs.columns) for pairs in operator.locked]
    job = slepc_ranks.RankJob(
        sign=operator.sign,
        chebyshev=asdict(problem.polynomial),
        locked=[(str(vectors.source), columns.tolist()) for vectors, columns in locked],
        count=count,
        basis=basis,
        tolerance=problem.margin * problem.bound / 2,
        seed=int(operator.rng.integers(2**32)),
    )
    (folder / slepc_ranks.JOB).write_text(json.dumps(asdict(job)))
    shape = (panels_for(count), operator.size, WIDTH)
    np.lib.format.open_memmap(folder / slepc_ranks.VECTORS, "w+", operator.dtype, shape)
    return job


def _launch(folder: Path, ranks: int, launcher: str) -> None:
    program, *options = shlex.split(launcher) or [""]
    # An environment's own launcher matches its MPI library, even when the environment is not activated.
    search = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
    if not (found := shutil.which(program, path=search)):
        raise SolverError(f"the launcher {program!r} was not found")
    threads = str(max(thread_count() // ranks, 1))
    environment = {"PATH": search, "OMP_NUM_THREADS": threads, "OPENBLAS_NUM_THREADS": threads}
    if launcher == "mpiexec":
        allocated = any(name in os.environ for name in slepc_ranks.ALLOCATIONS)
        defaults = ANY_CPUS if allocated else ANY_CPUS | slepc_ranks.ONE_HOST
        environment |= {name: value for name, value in defaults.items() if name not in os.environ}
    command = [found, *options, "-n", str(ranks), sys.executable, "-m", slepc_ranks.__name__, str(folder)]
    with subprocess.Popen(
        command,
        env=os.environ | environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        preexec_fn=_stop_with_parent(),
    ) as process:
        try:
            output, _ = process.communicate()
        finally:
            process.terminate()  # unlike a kill, this lets the launcher stop its ranks
    if process.returncode:
        lines = [line.strip() for line in output.splitlines() if any(map(str.isalpha, line))]
        cause = next((line for line in lines if "Error" in line), " ".join(lines[:2]))
        raise SolverError(f"{program} exited with status {process.returncode}: {cause[:300].rstrip('.')}")


def _stop_with_parent() -> Callable[[], int] | None:
    """On Linux, have the launcher stopped if this process is killed, so that no rank computes on alone."""
    if sys.platform != "linux":
        return None
    return partial(ctypes.CDLL(None).prctl, PR_SET_PDEATHSIG, int(signal.SIGTERM))
