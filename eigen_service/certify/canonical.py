"""An end in its final form: in the graph's own node order, with fixed signs, and measured once more."""

from collections.abc import Iterator

import numpy as np

from eigen_service.certify.certificate import Residuals
from eigen_service.certify.ranking import Ranking, Searched
from eigen_service.linalg import layout
from eigen_service.linalg.cpu import CpuKernels
from eigen_service.linalg.layout import WIDTH
from eigen_service.linalg.workspace import Workspace
from eigen_service.reduction.components import Reduction
from eigen_service.reduction.twins import Twins
from eigen_service.solvers.dense import Exact
from eigen_storage.records.spectrum import End, sign_reference
from eigen_storage.store.chunks import vector_type

KERNELS = CpuKernels()


def canonical_end(reduction: Reduction, ranking: Ranking, k: int, bound: float, workspace: Workspace) -> End:
    """The first `k` pairs of a ranking."""
    nodes, dtype = len(reduction.rows), vector_type(bound)
    reference = layout.stack_of(sign_reference(nodes), dtype)
    meter, residuals = Residuals(reduction.operator), np.empty(k)

    def panels() -> Iterator[np.ndarray]:
        reduced, full = layout.empty((len(reduction.leading), WIDTH), dtype), np.empty_like(reference)
        scales = np.repeat(reduction.scales.astype(dtype), WIDTH).reshape(nodes, WIDTH)
        for first in range(0, k, WIDTH):
            chosen = ranking[first : min(first + WIDTH, k)]
            _fill(reduced, chosen)
            np.take(reduced, reduction.rows, axis=0, out=full[0], mode="clip")
            full *= scales
            _write(full[0], chosen, Twins)
            KERNELS.combine(full, np.diag(np.where(KERNELS.overlap(reference, full)[0] < 0, -1, 1)), full)
            residuals[first : first + len(chosen)] = meter.of(full, chosen.values)
            yield full[0]

    return End.of(ranking.values, workspace.collect(panels(), nodes, k, dtype), residuals, bound)


def _fill(reduced: np.ndarray, chosen: Ranking) -> None:
    """One panel of vectors of the reduced matrix. Columns for twins stay zero."""
    reduced[:] = 0
    _write(reduced, chosen, Exact)
    for source, lanes, indices in chosen.groups():
        if isinstance(source, Searched):
            stack, columns = source.pairs.vectors.open(), source.pairs.columns[indices]
            for panel in np.unique(columns // WIDTH):
                pick = np.zeros((WIDTH, WIDTH))
                here = columns // WIDTH == panel
                pick[columns[here] % WIDTH, lanes[here]] = 1
                vectors = stack[panel : panel + 1].astype(reduced.dtype, copy=False)
                KERNELS.combine(vectors, pick, reduced[None, source.span], add=True)


def _write(panel: np.ndarray, chosen: Ranking, kind: type[Exact] | type[Twins]) -> None:
    for lane, (owner, index) in enumerate(zip(chosen.owners, chosen.indices, strict=True)):
        if isinstance(source := chosen.sources[owner], kind):
            source.write(index, panel[:, lane])
