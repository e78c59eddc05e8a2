"""Laplacian positional encodings as a PyTorch Geometric transform."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from eigen_service.api import eigenpairs
from eigen_service.pipeline import tiny
from eigen_service.request import Request, check_tolerance
from eigen_storage.errors import InputError
from eigen_storage.readers.objects import edges_only
from eigen_storage.records.adjacency import Merge
from eigen_storage.records.spectrum import SMALLEST_BOUND
from eigen_storage.system.libraries import pyg

if TYPE_CHECKING:
    from torch_geometric import transforms
    from torch_geometric.data import Data
else:
    transforms, Data = pyg().transforms, pyg().data.Data

ARPACK_TUNING = {"maxiter", "ncv", "v0"}


class AddLaplacianEigenvectorPE(transforms.BaseTransform):
    """Takes the place of PyG's transform of this name. docs/python.md lists the differences.

    Adds the eigenvectors 2 … k + 1 of L = I - D^-1/2 A D^-1/2, from the smallest eigenvalue up. None is
    skipped, their signs are fixed, and the columns that a graph is too small to fill are zero.

    Args:
        k: The number of columns.
        attr_name: The attribute that gets them. None appends them to `x`.
        is_undirected: Has no effect, since every graph is made undirected.
        tol: The largest residual norm, from 1e-9 up. 0 asks for that tightest one, as it does of ARPACK.
        merge: As for `eigenpairs`.
        cache: As for `eigenpairs`.
        **arpack: `maxiter`, `ncv` and `v0` have no effect.
    """

    def __init__(
        self,
        k: int,
        attr_name: str | None = "laplacian_eigenvector_pe",
        is_undirected: bool = False,
        *,
        tol: float = Request.tol,
        merge: Merge | None = None,
        cache: bool | str | Path = True,
        **arpack: Any,
    ) -> None:
        if not isinstance(k, int | np.integer) or k < 1:
            raise InputError(f"`k` must be a whole number above 0, not {k!r}.")
        if unknown := arpack.keys() - ARPACK_TUNING:
            raise InputError(f"This transform has no argument `{min(unknown)}`. Leave it out.")
        self.k, self.attr_name, self.is_undirected = k, attr_name, is_undirected
        self.tol, self.merge, self.cache = tol or SMALLEST_BOUND, merge, cache
        check_tolerance(self.tol)

    def forward(self, data: Data) -> Data:
        encoding = np.zeros((data.num_nodes or 0, self.k))
        if len(encoding) or not isinstance(data, Data):
            found = self._first_vectors(data)[:, 1:]
            encoding[:, : found.shape[1]] = found
        weights = data.edge_weight
        weighted = weights is not None and weights.is_floating_point()
        dtype = weights.dtype if weighted else torch.get_default_dtype()
        columns = torch.from_numpy(encoding).to(dtype)
        return transforms.add_positional_encoding.add_node_attr(data, columns, self.attr_name)

    def _first_vectors(self, data: Data) -> np.ndarray:
        """L = I - Ã for the operator `sym`, also at isolated nodes, where PyG's L has a 1 and Ã a 0."""
        graph, count = edges_only(data, self.merge), self.k + 1
        if graph.nodes < tiny.NODES:  # measuring the residuals would take as long as finding the vectors
            return tiny.whole_spectrum(graph, "sym")[1][:, :count]
        return eigenpairs(graph, count, end="top", operator="sym", tol=self.tol, cache=self.cache).top.vectors

    def __repr__(self) -> str:
        """PyG's data sets compare this to notice that their `pre_transform` has changed."""
        return f"{type(self).__name__}({self.k}, {self.attr_name!r}, tol={self.tol}, merge={self.merge!r})"
