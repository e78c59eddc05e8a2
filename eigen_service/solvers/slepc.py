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

from eigen_service.cores import parallel_blas, thread_count
from eigen_service.panels.layout import WIDTH, Stacked, panels_for
from eigen_service.solvers import slepc_ranks
from eigen_service.solvers.base import Problem
from eigen_service.workspace import Workspace
from storage.errors import SolverError

PR_SET_PDEATHSIG = 1


def solve(problem: Problem) -> Stacked:
    if not (find_spec("petsc4py") and find_spec("slepc4py")):
        raise SolverError("petsc4py and slepc4py are not installed (environment.yml has them)")
    problem.workspace.clear("ranks-*")  # of a job that was killed
    with tempfile.TemporaryDirectory(dir=problem.workspace.folder, prefix="ranks-") as name:
        folder = Path(name)
        job = _prepare(problem, folder)
        if problem.request.ranks:
            _launch(folder, problem.request.ranks, problem.request.launcher)
        else:
            with parallel_blas(problem.operator.size):
                slepc_ranks.run(folder)
        converged = min(int((folder / slepc_ranks.CONVERGED).read_text()), job.count)
        stack = Stacked(folder / slepc_ranks.VECTORS, converged).open()[: panels_for(converged)]
        return problem.workspace.keep(Stacked(stack, converged))


def _prepare(problem: Problem, folder: Path) -> slepc_ranks.Job:
    operator = problem.operator
    for part in slepc_ranks.MATRIX:
        np.save(folder / f"{part}.npy", getattr(operator.matrix, part))
    count, basis = problem.one_vector_sizes()
    locked = [(Workspace(folder).keep(pairs.vectors), pairs.columns) for pairs in operator.locked]
    job = slepc_ranks.Job(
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
    if launcher == "mpiexec" and not any(name in os.environ for name in slepc_ranks.ALLOCATIONS):
        environment |= {name: value for name, value in slepc_ranks.ONE_HOST.items() if name not in os.environ}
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
