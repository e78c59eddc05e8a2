"""The spectrum of a tiny graph, straight from LAPACK.

`solving` gives the same answer, up to the basis within an eigenspace. But its kernels need Numba, and merging
twins and filling panels take longer than this whole solve.
"""

import numpy as np
from scipy.sparse.csgraph import connected_components

from eigen_service.certify.result import certified, gram_error
from eigen_service.linalg.operator import SIGN
from eigen_service.request import Request
from eigen_service.solvers.dense import eigh_with_leading
from eigen_service.transforms.goal import Goal
from eigen_storage.cache.serving import ROUNDING
from eigen_storage.records.graph import Graph, Operator
from eigen_storage.records.spectrum import Certificate, End, Side, Spectrum, end_sizes, sign_reference
from eigen_storage.records.unit_form import UnitForm
from eigen_storage.store.chunks import vector_type

NODES = 256
"""Below this, solving is as quick as reading the cache."""
NEARLY_ONE = 1 - 1e-6
REFERENCE = sign_reference(NODES)[:, 0]


def solve(graph: Graph, request: Request) -> Spectrum:
    form = UnitForm.of(graph, request.operator)
    matrix, tol = form.matrix(graph), float(form.tol(request.tol))
    values, vectors = whole_spectrum(graph, request.operator)

    def end(side: Side, k: int) -> End:
        # The bottom's order is the top's reversed, ties included, so the two never share a vector.
        ranked, columns = values[:: SIGN[side]], vectors[:, :: SIGN[side]]
        bound = Goal(k, tol, SIGN[side] * ranked).bound()
        kept = columns[:, :k].astype(vector_type(bound), order="C")
        residuals = np.linalg.norm(matrix @ kept - kept * ranked[:k], axis=0)
        return End.of(ranked, kept, residuals, bound)

    sizes = end_sizes(graph.nodes, request.k, request.sides)
    ends = form.restored({form.side(side): end(form.side(side), k) for side, k in sizes.items()})
    basis = np.hstack([each.vectors[:, :] for each in ends.values()], dtype=np.float64)
    certificate = Certificate(gram_error([basis], basis.shape[1]), 0.0)
    return certified(request, ends, certificate, ("dense",), most_error=2 * ROUNDING)


def whole_spectrum(graph: Graph, operator: Operator) -> tuple[np.ndarray, np.ndarray]:
    """All n values of the operator's unit form, descending, and their vectors as columns, in float64."""
    form = UnitForm.of(graph, operator)
    matrix = form.matrix(graph).toarray()
    values, vectors = np.linalg.eigh(matrix)
    if graph.nodes > 1 and values[-2] > NEARLY_ONE:
        values, vectors = _by_component(graph, form.volumes(graph), matrix)
    vectors *= np.copysign(1, REFERENCE[: graph.nodes] @ vectors)
    return values[::-1].clip(-1, 1), vectors[:, ::-1]


def _by_component(graph: Graph, volumes: np.ndarray, matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Like `eigh`, which would give any mixture of the vectors for 1. Here each is one component's √volume,
    and the largest component's comes last."""
    count, labels = connected_components(graph.adjacency, connection="strong")
    roots = np.sqrt(np.where(volumes > 0, volumes, 1))
    values, lifts, vectors = np.empty(graph.nodes), np.zeros(graph.nodes), np.zeros_like(matrix)
    for label in range(count):
        rows = np.flatnonzero(labels == label)
        block, leading = np.ix_(rows, rows), roots[rows] / roots[rows].max()
        values[rows], vectors[block] = eigh_with_leading(matrix[block], leading, leading @ leading)
        lifts[rows[-1]] = values[rows[-1]]
    order = np.lexsort((np.bincount(labels)[labels], values + lifts))
    return values[order], vectors[:, order]
