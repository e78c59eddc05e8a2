"""An end in its final form: in the graph's own node order, with fixed signs, and measured once more."""

from collections.abc import Iterator

import numpy as np

from eigen_service.certify.certificate import Residuals
from eigen_service.certify.ranking import Ranking, Searched
from eigen_service.linalg.kernels import Array, Kernels, one_column
from eigen_service.linalg.layout import WIDTH, panels_for
from eigen_service.linalg.workspace import Workspace
from eigen_service.reduction.components import Reduction
from eigen_service.reduction.twins import Twins
from eigen_service.solvers.dense import Exact
from eigen_storage.records.spectrum import End, sign_reference
from eigen_storage.store.chunks import vector_type


class FinalForm:
    """Holds on a device what it takes to undo a reduction."""

    def __init__(self, reduction: Reduction, kernels: Kernels) -> None:
        self.kernels, self.nodes, self.size = kernels, len(reduction.rows), len(reduction.leading)
        self._meter = Residuals(reduction.operator, kernels)
        self._rows, self._scales = kernels.upload(reduction.rows), kernels.upload(reduction.scales)
        self._reference = kernels.upload(sign_reference(self.nodes)[:, 0])

    def end(self, ranking: Ranking, k: int, bound: float, place: Workspace | Kernels) -> End:
        """The first `k` pairs of a ranking."""
        kernels, dtype, residuals = self.kernels, vector_type(bound), np.empty(k)
        reference = one_column(kernels, self._reference, dtype)

        def panels() -> Iterator[Array]:
            strip = min(kernels.strip, max(panels_for(k), 1))
            reduced, whole = (kernels.empty(strip, rows, dtype) for rows in (self.size, self.nodes))
            scales = kernels.empty(1, self.nodes, dtype)
            scales[0] = self._scales[:, None]
            for first in range(0, k, strip * WIDTH):
                chosen = ranking[first : min(first + strip * WIDTH, k)]
                self._fill(reduced, chosen, dtype)
                kernels.take(reduced, self._rows, whole)
                full = whole[: panels_for(len(chosen))]
                full *= scales
                self._add_twins(full, chosen, dtype)
                (leaning,) = kernels.download(kernels.overlap(reference, full)[0])
                kernels.combine(full, np.diag(np.where(leaning < 0, -1.0, 1.0)), full)
                residuals[first : first + len(chosen)] = self._meter.of(full, chosen.values)
                yield from full

        return End.of(ranking.values, place.collect(panels(), self.nodes, k, dtype), residuals, bound)

    def _fill(self, reduced: Array, chosen: Ranking, dtype: np.dtype) -> None:
        """Vectors of the reduced matrix. Columns for twins stay zero."""
        kernels = self.kernels
        reduced[:] = 0
        for source, lanes, indices in chosen.groups():
            if isinstance(source, Exact):
                vectors = kernels.upload(source.vectors, lasting=True)
                for lane, start, slot in zip(
                    lanes, source.starts[indices], source.slots[indices], strict=True
                ):
                    reduced[lane // WIDTH, start : start + vectors.shape[1], lane % WIDTH] = vectors[slot]
            elif isinstance(source, Searched):
                strips, columns = np.divmod(source.pairs.columns[indices], kernels.strip * WIDTH)
                for strip in np.unique(strips):
                    panels = slice(strip * kernels.strip, (strip + 1) * kernels.strip)
                    stack = kernels.load(source.pairs.vectors, dtype, panels)
                    pick = np.zeros((len(stack) * WIDTH, len(reduced) * WIDTH))
                    pick[columns[strips == strip], lanes[strips == strip]] = 1
                    kernels.combine(stack, pick, reduced[:, source.span], add=True)

    def _add_twins(self, full: Array, chosen: Ranking, dtype: np.dtype) -> None:
        for source, lanes, indices in chosen.groups():
            if isinstance(source, Twins):
                owners, rows, values = source.entries(indices)
                panels, within = np.divmod(lanes[owners], WIDTH)
                at = tuple(map(self.kernels.upload, (panels, rows, within)))
                full[at] = self.kernels.upload(values.astype(dtype))
