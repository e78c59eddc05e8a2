"""A graph taken apart: twins merged, components separated, and nodes ordered for fast products."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from eigen_service.reduction.locality import nearby_order, renumbered
from eigen_service.reduction.twins import Twins, merged, twin_classes, twin_pairs
from eigen_storage.records.graph import Graph, Operator
from eigen_storage.records.unit_form import UnitForm


@dataclass(frozen=True, eq=False)
class Reduction:
    """The spectrum of `operator` is that of the twins together with that of `matrix`."""

    form: UnitForm
    operator: sp.csr_array
    """Ã."""
    twins: Twins
    matrix: sp.csr_array
    """Block diagonal, with one block for each component, the largest first."""
    starts: np.ndarray
    """The first row of each block, followed by the size of the matrix."""
    leading: np.ndarray
    """Each block's first eigenvector, end to end: √volume, of unit length."""
    rows: np.ndarray
    """(n,): an eigenvector x of `matrix` gives the eigenvector x[rows]·scales of `operator`."""
    scales: np.ndarray

    @property
    def sizes(self) -> np.ndarray:
        return np.diff(self.starts)

    def span(self, first: int, last: int) -> slice:
        """The rows of the components first … last - 1."""
        return slice(int(self.starts[first]), int(self.starts[last]))

    def block(self, span: slice) -> sp.csr_array:
        return self.matrix if span == slice(0, self.matrix.shape[0]) else self.matrix[span, span]


def reduce(graph: Graph, kind: Operator) -> Reduction:
    form = UnitForm.of(graph, kind)
    operator = form.matrix(graph)
    classes = twin_classes(graph.adjacency)
    matrix = merged(operator, classes)
    # In a symmetric matrix the strong components are the components, and finding them needs no transpose.
    _, labels = connected_components(matrix, connection="strong")
    by_size = np.argsort(-np.bincount(labels[classes]), kind="stable")
    by_size = by_size[np.argsort(-np.bincount(labels)[by_size], kind="stable")]
    components = np.argsort(by_size)[labels]
    order = nearby_order(matrix)
    order = order[np.argsort(components[order], kind="stable")]

    degrees = form.volumes(graph)
    volumes = np.bincount(classes, np.where(degrees > 0, degrees, 1))
    leading = np.sqrt(volumes / np.bincount(components, volumes)[components])
    return Reduction(
        form=form,
        operator=operator,
        twins=twin_pairs(operator, classes),
        matrix=renumbered(matrix, order),
        starts=np.append(0, np.cumsum(np.bincount(components))),
        leading=leading[order],
        rows=np.argsort(order)[classes],
        scales=1 / np.sqrt(np.bincount(classes))[classes],
    )
