"""SciPy's ARPACK on the filtered operator: one vector at a time, in float64. The solver of last resort."""

import numpy as np
from scipy.linalg.blas import dgemv
from scipy.sparse.linalg import ArpackError, ArpackNoConvergence, LinearOperator, eigsh

from eigen_service.linalg.layout import Stacked, stack_of
from eigen_service.runtime.cores import parallel_blas
from eigen_service.solvers.base import LARGEST_INT32, Eigenproblem
from eigen_storage.errors import SolverError

RESTARTS = 300


def solve(problem: Eigenproblem) -> Stacked:
    operator, chebyshev = problem.operator, problem.polynomial
    count, basis = problem.one_vector_sizes()
    if basis * operator.size > LARGEST_INT32:  # SciPy does not check, and would write outside the basis
        raise SolverError(
            f"{basis:,} vectors overflow its 32-bit indices, which `solver='block'` does not have"
        )
    matrix = operator.sign * operator.matrix
    columns = [pairs.vectors[:, :][:, pairs.columns] for pairs in operator.locked]
    locked = np.asfortranarray(np.hstack(columns), float)

    def project(x: np.ndarray) -> np.ndarray:
        # Through ARPACK's own BLAS: NumPy has another, and the threads of the two would fight.
        return dgemv(-1, locked, dgemv(1, locked, x, trans=True), 1, x)

    def filtered(x: np.ndarray) -> np.ndarray:
        return project(chebyshev.on_vector(matrix.__matmul__, project(x)))

    try:
        with parallel_blas(operator.size):
            _, vectors = eigsh(
                LinearOperator(matrix.shape, filtered, dtype=float),
                k=count,
                which="LA",
                ncv=basis,
                tol=problem.margin * problem.bound / 4,
                maxiter=RESTARTS,
                v0=project(operator.rng.standard_normal(operator.size)),
            )
    except ArpackNoConvergence as partial:
        vectors = partial.eigenvectors
    except ArpackError as error:
        raise SolverError(str(error).split(".")[0]) from error
    # When its Krylov space runs out, ARPACK starts again from a vector that has not been projected.
    vectors = vectors[:, np.linalg.norm(locked.T @ vectors, axis=0) < 1e-6]
    return problem.workspace.keep(Stacked(stack_of(vectors, operator.dtype), vectors.shape[1]))
