"""The spectrum of a tiny graph, straight from LAPACK.

`pipeline` gives the same answer, up to the basis within an eigenspace. But it needs Numba and Dask, and its
preparations take longer than this whole solve.
"""

import numpy as np
from scipy.sparse.csgraph import connected_components

from eigen_service.linalg.operator import SIGN
from eigen_service.request import Request
from eigen_service.transforms.goal import Goal
from eigen_storage.cache.serving import ROUNDING
from eigen_storage.errors import SolverError
from eigen_storage.records.graph import Graph, Operator
from eigen_storage.records.spectrum import Certificate, End, Side, Spectrum, end_sizes, sign_reference
from eigen_storage.store.chunks import vector_type

NODES = 256
"""Below this, solving is as quick as reading the cache."""
NEARLY_ONE = 1 - 1e-6
REFERENCE = sign_reference(NODES)[:, 0]


def solve(graph: Graph, request: Request) -> Spectrum:
    matrix = graph.operator(request.operator)
    values, vectors = whole_spectrum(graph, request.operator)

    def end(side: Side, k: int) -> End:
        # The bottom's order is the top's reversed, ties included, so the two never share a vector.
        ranked, columns = values[:: SIGN[side]], vectors[:, :: SIGN[side]]
        bound = Goal(k, request.tol, SIGN[side] * ranked).bound()
        kept = columns[:, :k].astype(vector_type(bound), order="C")
        residuals = np.linalg.norm(matrix @ kept - kept * ranked[:k], axis=0)
        return End(ranked[:k].copy(), kept, residuals, bound, float(ranked[k]) if k < graph.nodes else None)

    ends = {side: end(side, k) for side, k in end_sizes(graph.nodes, request.k, request.sides).items()}
    basis = np.hstack([each.vectors[:, :] for each in ends.values()], dtype=np.float64)
    error = float(np.abs(basis.T @ basis - np.eye(basis.shape[1])).max())
    if not (error <= 2 * ROUNDING and all((each.residuals <= each.bound).all() for each in ends.values())):
        raise SolverError("LAPACK's result failed its certificate. Check the weights for extreme values.")
    return Spectrum.of(request.operator, request.k, request.tol, ends, Certificate(error, 0.0), ("dense",))


def whole_spectrum(graph: Graph, operator: Operator) -> tuple[np.ndarray, np.ndarray]:
    """All n values, descending, and their vectors as columns, in float64."""
    matrix = graph.operator(operator).toarray()
    values, vectors = np.linalg.eigh(matrix)
    if graph.nodes > 1 and values[-2] > NEARLY_ONE:
        values, vectors = _by_component(graph, operator, matrix)
    vectors *= np.copysign(1, REFERENCE[: graph.nodes] @ vectors)
    return values[::-1].clip(-1, 1), vectors[:, ::-1]


def _by_component(graph: Graph, operator: Operator, matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Like `eigh`, which would give any mixture of the vectors for 1. Here each is one component's √degree,
    and the largest component's comes last."""
    _, labels = connected_components(graph.adjacency, connection="strong")
    roots = np.sqrt(graph.degrees(operator))
    values, vectors = np.empty(graph.nodes), np.zeros_like(matrix)
    for label in np.unique(labels):
        rows = np.flatnonzero(labels == label)
        block = np.ix_(rows, rows)
        leading = roots[rows] / (roots[rows].max() or 1)
        # Lifting the closed-form pair clear of the rest keeps it apart from values that round to 1.
        lift = np.outer(leading, leading) / max(leading @ leading, 1)
        values[rows], vectors[block] = np.linalg.eigh(matrix[block] + lift)
    leads = values > 1.5
    order = np.lexsort((np.bincount(labels)[labels], np.where(leads, 2, values)))
    return values[order], vectors[:, order]
