"""Ridge regression of the labels on the top end, whose leave-one-out predictions have a closed form."""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from eigen_trainer.data.bands import Band
from eigen_trainer.data.evidence.source import Witness, fitted_shares, unit_scales
from eigen_trainer.data.problem import Problem
from eigen_trainer.data.scaling import unit_rows
from eigen_trainer.ops.sparse import Sparse

ROWS = 8192
STRENGTH, NODES_PER_VECTOR = 0.3, 16
CHEAP = 2**22
"""Up to so many entries it takes float64, since a node that is alone in its fit magnifies rounding."""


class Ridge(Witness):
    """Its prediction for a node, and the mean of those for its neighbours, fitted without the node's label.

    Many eigenvectors live on a few nodes, whose rows dwarf the rest. So the regressors Φ are the rows of U at
    length 1, whitened, and at length 1 again. The whitening goes into the prior, which leaves Φ = diag(s) U.
    """

    channels, traits = 2, 0

    def __init__(self, problem: Problem, top: Band) -> None:
        super().__init__(problem)
        graph, place = problem.graph, problem.placement
        self._columns = top.columns[: top.gaps[top.gaps <= graph.nodes // NODES_PER_VECTOR].max()]
        if not (size := len(self._columns)):
            return
        self._place = place = replace(place, dtype=torch.float64) if graph.nodes * size <= CHEAP else place
        place.require(graph.nodes * size * place.dtype.itemsize, "The labels' evidence", "Lower `k`")
        u = self._vectors()
        first = unit_scales(torch.linalg.vector_norm(u, dim=1))
        blocks = u.mul_(first).split(ROWS)
        gram = sum((each.T @ each).double() for each in blocks)
        assert isinstance(gram, Tensor)
        self._spread = gram / gram.diagonal().mean() + 1e-3 * torch.eye(size, device=u.device)
        whitening = torch.linalg.cholesky(self._spread).inverse().T.to(u.dtype)
        self._scale = first * unit_scales(torch.cat([(each @ whitening).norm(dim=1) for each in blocks]))
        quiet = sp.diags_array((np.diff(graph.adjacency.indptr) + 1.0) ** -0.5)
        self._means = unit_rows(unit_rows(graph.adjacency, 1) @ quiet, 1)

    def __call__(self, y: Tensor, prior: Tensor) -> tuple[Tensor, Tensor]:
        if not len(self._columns):
            return self.silence(y)
        phi, parts = self._vectors().mul_(self._scale), y.sum(1).nonzero()[:, 0].split(ROWS)
        y = y.to(phi.dtype)
        gram = sum((((rows := phi[part]).T @ rows).double() for part in parts), STRENGTH * self._spread)
        inverse = torch.cholesky_inverse(torch.linalg.cholesky(gram))
        own = phi @ (inverse @ (phi.T @ y).double()).to(y.dtype)
        fits, inverse = torch.stack([own, self._around(slice(None), own)], 1), inverse.to(y.dtype)
        for part in parts:  # without label i, the weights change by −G⁻¹φᵢ (yᵢ − fᵢ) / (1 − φᵢᵀG⁻¹φᵢ)
            rows, around = phi[part], self._around(part.numpy(force=True), phi)
            pull = rows @ inverse
            sway = torch.stack([(pull * rows).sum(1), (pull * around).sum(1)], 1)
            fits[part] -= sway[..., None] * ((y[part] - own[part]) / (1 - sway[:, :1]))[:, None]
        return fitted_shares(fits, prior), prior[:, 0, :0]

    def _vectors(self) -> Tensor:
        """A copy, which is not kept, so that U stays shared between processes."""
        u = self.problem.layout.read(slice(None), self._columns)
        return torch.as_tensor(u, dtype=self._place.dtype, device=self._place.device)

    def _around(self, nodes: slice | np.ndarray, x: Tensor) -> Tensor:
        """The mean of x over these nodes' neighbours, with less weight on hubs. No transpose is needed."""
        return Sparse.of(self._means[nodes], self._place, symmetric=True).times(x)
