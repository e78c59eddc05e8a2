"""Laplacian positional encodings as a PyTorch Geometric transform."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import torch

from eigen_service.api import eigenpairs
from eigen_service.each.entry import eigenpairs_each
from eigen_service.pipeline import tiny
from eigen_service.request import Request, check_tolerance
from eigen_storage.errors import InputError
from eigen_storage.readers.objects import edges_only
from eigen_storage.records.adjacency import Merge
from eigen_storage.records.graph import Graph
from eigen_storage.records.spectrum import SMALLEST_BOUND
from eigen_storage.records.unit_form import UnitForm, order_of
from eigen_storage.system.libraries import pyg

if TYPE_CHECKING:
    from torch_geometric import transforms
    from torch_geometric.data import Data
else:
    transforms, Data = pyg().transforms, pyg().data.Data

ARPACK_TUNING = {"maxiter", "ncv", "v0"}
SLICED_NODES = range(64, 512)
"""Graphs that are solved as a collection's are, which is quicker than LAPACK and than reading the cache."""


class AddLaplacianEigenvectorPE(transforms.BaseTransform):
    """Takes the place of PyG's transform of this name. docs/python.md lists the differences.

    Adds the eigenvectors 2 … k + 1 of L = I - D^-1/2 A D^-1/2, from the smallest eigenvalue up. None is
    skipped, their signs are fixed, and the columns that a graph is too small to fill are zero.

    Args:
        k: The number of columns.
        attr_name: The attribute that gets them. None appends them to `x`.
        is_undirected: Has no effect, since every graph is made undirected.
        operator: "sym" for that L, or "laplacian" for D - A.
        values_name: An attribute for L's eigenvalues, as (1, k), so that a batch has a row for each graph.
            The same name with "_mask" gets a (1, k) mask, which is False where they are padded with zeros.
        tol: The largest residual norm, from 1e-9 up. 0 asks for that tightest one, as it does of ARPACK.
        merge: As for `eigenpairs`.
        cache: As for `eigenpairs`.
        **arpack: `maxiter`, `ncv` and `v0` have no effect.
    """

    # A transform that release 0.1.0 pickled has neither.
    operator: Literal["sym", "laplacian"] = "sym"
    values_name: str | None = None

    def __init__(
        self,
        k: int,
        attr_name: str | None = "laplacian_eigenvector_pe",
        is_undirected: bool = False,
        *,
        operator: Literal["sym", "laplacian"] = "sym",
        values_name: str | None = None,
        tol: float = Request.tol,
        merge: Merge | None = None,
        cache: bool | str | Path = True,
        **arpack: Any,
    ) -> None:
        if not isinstance(k, int | np.integer) or k < 1:
            raise InputError(f"`k` must be a whole number above 0, not {k!r}.")
        if unknown := arpack.keys() - ARPACK_TUNING:
            raise InputError(f"This transform has no argument `{min(unknown)}`. Leave it out.")
        if operator not in ("sym", "laplacian"):
            raise InputError(f"`operator` must be sym or laplacian, not {operator!r}.")
        self.operator, self.values_name = operator, values_name
        self.k, self.attr_name, self.is_undirected = k, attr_name, is_undirected
        self.tol, self.merge, self.cache = tol or SMALLEST_BOUND, merge, cache
        check_tolerance(self.tol)

    def forward(self, data: Data) -> Data:
        weights = getattr(data, "edge_weight", None)
        dtype = torch.get_default_dtype()
        if weights is not None and weights.is_floating_point():
            dtype = weights.dtype
        encoding, values, count = np.zeros((data.num_nodes or 0, self.k)), np.zeros((1, self.k)), 0
        if len(encoding) or not isinstance(data, Data):
            found, vectors = self._first_pairs(edges_only(data, self.merge), dtype == torch.float64)
            count = len(found) - 1
            values[0, :count], encoding[:, :count] = found[1:], vectors[:, 1:]
        if self.values_name is not None:
            data[self.values_name] = torch.from_numpy(values).to(dtype)
            data[f"{self.values_name}_mask"] = torch.from_numpy(np.arange(self.k)[None] < count)
        columns = torch.from_numpy(encoding).to(dtype)
        return transforms.add_positional_encoding.add_node_attr(data, columns, self.attr_name)

    def _first_pairs(self, graph: Graph, in_float64: bool) -> tuple[np.ndarray, np.ndarray]:
        """L = I - Ã for the operator `sym`, also at isolated nodes, where PyG's L has a 1 and Ã a 0."""
        count, operator = self.k + 1, self.operator
        if graph.nodes < (tiny.NODES if in_float64 else SLICED_NODES.start):
            # Measuring the residuals would take as long as finding the vectors.
            values, vectors = tiny.whole_spectrum(graph, operator)
            return UnitForm.of(graph, operator).scale * (1 - values[:count]), vectors[:, :count]
        side, _ = order_of(operator)
        if graph.nodes in SLICED_NODES:
            found = eigenpairs_each([graph], count, end=side, operator=operator, tol=self.tol)[0]
        else:
            found = eigenpairs(graph, count, end=side, operator=operator, tol=self.tol, cache=self.cache)
        end = getattr(found, side)
        return 1 - end.values if operator == "sym" else end.values, end.vectors

    def __repr__(self) -> str:
        """PyG's data sets compare this to notice that their `pre_transform` has changed."""
        arguments = f"{self.k}, {self.attr_name!r}, tol={self.tol}, merge={self.merge!r}"
        if (self.operator, self.values_name) != ("sym", None):
            arguments += f", operator={self.operator!r}, values_name={self.values_name!r}"
        return f"{type(self).__name__}({arguments})"
