"""From a collection to its spectra: small graphs on all cores side by side, and then each large one."""

from collections.abc import Callable
from functools import cache
from itertools import pairwise

import numpy as np

from eigen_service.each.gathering import Collection
from eigen_service.each.packed import FAILED, Packed
from eigen_service.jobs.caching import spectrum_of
from eigen_service.request import Request
from eigen_service.runtime.cores import on_all_cores
from eigen_storage.errors import EigenError
from eigen_storage.records.graph import Graph
from eigen_storage.records.spectrum import sign_reference
from eigen_storage.records.unit_form import UnitForm, order_of

LARGE = 1024
"""From so many nodes a graph is solved as if it had come alone."""
TASK_NODES = 400
"""About half a millisecond of work: enough to repay a call, and little to wait for at the end."""


def solve(collection: Collection, request: Request, report: Callable[[float], None]) -> Packed:
    """`report` takes the number of nodes that are done."""
    nodes, order = np.diff(collection.starts), order_of(request.operator)
    packed = Packed.empty(nodes, request.k, request.sides, order)
    packed.bounds[:] = request.tol
    if (small := np.flatnonzero((nodes > 0) & (nodes < LARGE))).size:
        _solve_small(collection, request, small, packed, report)
    done = nodes[small].sum()
    for index in np.flatnonzero((nodes > 0) & (packed.solvers == FAILED)).tolist():
        try:
            packed.put(index, spectrum_of(collection.graph(index), request, None).spectrum, order)
        except EigenError as error:
            raise type(error)(f"Graph {index}: {error}") from error
        report(done := done + nodes[index])
    return packed.trimmed()


def _solve_small(
    collection: Collection, request: Request, chosen: np.ndarray, out: Packed, report: Callable[[float], None]
) -> None:
    from eigen_service.each import small  # with Numba, which a hit has no use for

    whole = Graph(collection.adjacency)
    form = UnitForm.of_each(whole, request.operator, collection.starts)
    matrix = form.matrix(whole, out.nodes)
    blocks = small.Blocks(
        matrix.indptr.astype(np.int64),
        matrix.indices.astype(np.int32, copy=False),
        matrix.data,
        collection.starts,
        form.volumes(whole),
        np.asarray(form.tol(request.tol), np.float64),
        *_random_numbers(),
    )
    done = out.nodes[chosen].cumsum()
    if len(chosen) == 1 or done[-1] < 2 * TASK_NODES:
        small.solve(blocks, chosen, out)
    else:
        ends = np.searchsorted(done, np.arange(TASK_NODES, done[-1], TASK_NODES)).tolist()

        def task(span: tuple[int, int]) -> None:
            small.solve(blocks, chosen[span[0] : span[1]], out)
            report(done[span[1] - 1])

        on_all_cores(task, [span for span in pairwise([0, *ends, len(chosen)]) if span[0] < span[1]])
    _leave_unit_form(form, out)


def _leave_unit_form(form: UnitForm, out: Packed) -> None:
    if form.is_mirrored:
        each_pair, each_end = (
            UnitForm(form.operator, scale)
            for scale in (np.repeat(form.scale, out.sizes.sum(1)), form.scale[:, None])
        )
        out.values[:], out.next_values[:] = each_pair.values(out.values), each_end.values(out.next_values)
        out.residuals[:], out.bounds[:] = out.residuals * each_pair.scale, out.bounds * each_end.scale


@cache
def _random_numbers() -> tuple[np.ndarray, np.ndarray]:
    return sign_reference(LARGE).ravel(), np.random.default_rng(1).standard_normal((2 * LARGE, 16))
