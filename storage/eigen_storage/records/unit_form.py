"""Every operator as the solvers see it: a matrix Ã with values in [-1, 1], of which each component has a 1.

`gcn` and `sym` are such matrices. The Laplacian is c·(I - Ã), where its *scale* c is the largest degree. So
it has the vectors of that Ã, with the two ends exchanged, and residuals that are c times as large.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from eigen_storage.errors import InputError
from eigen_storage.records.graph import Graph, Operator
from eigen_storage.records.spectrum import SIDES, End, Side, Sides, scaled_tol


def order_of(operator: Operator) -> Sides:
    """The operator's ends that are the top and the bottom of Ã: the low frequencies, and the high ones."""
    return SIDES[::-1] if operator == "laplacian" else SIDES


@dataclass(frozen=True, eq=False)
class UnitForm:
    operator: Operator
    scale: Any = 1.0
    """A number, or an array with one for each of several graphs."""

    @classmethod
    def of(cls, graph: Graph, operator: Operator) -> UnitForm:
        if operator != "laplacian":
            return cls(operator)
        return cls(operator, float(cls.of_each(graph, operator, np.array([0, graph.nodes])).scale[0]))

    @classmethod
    def of_each(cls, whole: Graph, operator: Operator, starts: np.ndarray) -> UnitForm:
        """For the graphs whose nodes start at these rows of `whole`."""
        scales = np.zeros(len(starts) - 1)
        if operator == "laplacian":
            with np.errstate(over="ignore"):
                degrees = whole.degrees(operator)
            if degrees.max() > 1e300:
                raise InputError("The weights are too large for a Laplacian. Scale them down.")
            filled = np.diff(starts) > 0
            scales[filled] = np.maximum.reduceat(degrees, starts[:-1][filled])
        return cls(operator, np.where(scales > 0, scales, 1.0))

    @property
    def is_mirrored(self) -> bool:
        return self.operator == "laplacian"

    def matrix(self, graph: Graph, nodes: np.ndarray | None = None) -> sp.csr_array:
        """Ã. Several graphs come side by side, with the number of each one's `nodes`."""
        if not self.is_mirrored:
            return graph.operator(self.operator)
        scales = np.repeat(self.scale, graph.nodes if nodes is None else nodes)
        diagonal = 1 - graph.degrees(self.operator) / scales
        # Ones are added first, so that no entry is dropped for being 0.
        matrix = graph.adjacency + sp.eye_array(graph.nodes, format="csr")
        rows = np.repeat(np.arange(graph.nodes, dtype=matrix.indices.dtype), np.diff(matrix.indptr))
        on_diagonal = rows == matrix.indices
        matrix.data[on_diagonal] = 0
        matrix.data /= scales[rows]
        matrix.data[on_diagonal] = diagonal
        return matrix

    def volumes(self, graph: Graph) -> np.ndarray:
        """Their roots are each component's vector for the value 1. An isolated node has none under `sym`."""
        return np.ones(graph.nodes) if self.is_mirrored else graph.degrees(self.operator)

    def side(self, side: Side) -> Side:
        """The end of Ã for one of the operator's, and the reverse."""
        return order_of(self.operator)[SIDES.index(side)]

    def tol(self, tol: float) -> Any:
        """For Ã, given the operator's."""
        unit = scaled_tol(tol, self.scale) / self.scale
        return np.nextafter(unit, 0) if self.is_mirrored else unit  # or scaling back may round it past `tol`

    def values(self, unit: Any) -> Any:
        """The operator's, given those of Ã."""
        return self.scale * (1 - unit) if self.is_mirrored else unit

    def restored(self, ends: dict[Side, End]) -> dict[Side, End]:
        """The operator's ends, given those of Ã."""
        if not self.is_mirrored:
            return ends
        return {
            side: _with(end, self.values(end.known_values), self.scale, 1)
            for side in SIDES
            if (end := ends.get(self.side(side)))
        }

    def applied(self, end: End) -> End:
        """One of the operator's ends as one of Ã."""
        return _with(end, 1 - end.known_values / self.scale, 1, self.scale) if self.is_mirrored else end


def _with(end: End, values: np.ndarray, times: float, over: float) -> End:
    return End.of(values, end.vectors, end.residuals * times / over, float(end.bound * times / over))
