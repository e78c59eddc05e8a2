"""PP-GNN as torch's best user would write it: sparse features, CSR products and fused Adam.

Autograd would transpose a sparse matrix in every backward pass, so each is transposed once, beforehand.
Dropout acts on the features' non-zeros only. Products with U are written in the order in which BLAS is
fastest. There is no compiled code, and one split trains at a time.
"""

from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor, nn

from benchmarks.training.peers import PlainPPGNN
from eigen_storage.store import Store
from eigen_trainer.models.ppgnn import PPGNNSettings

FULLEST_SPARSE = 0.25


class CsrProduct(torch.autograd.Function):
    """matrix @ x, with a gradient for x alone."""

    @staticmethod
    def forward(context: Any, matrix: Tensor, transposed: Tensor, x: Tensor) -> Tensor:
        context.transposed = transposed
        return matrix @ x

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[None, None, Tensor]:
        return None, None, context.transposed @ gradient.contiguous()


class Transpose(torch.autograd.Function):
    """A transpose that is contiguous, as its gradient is."""

    @staticmethod
    def forward(context: Any, x: Tensor) -> Tensor:
        return x.T.contiguous()

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        return gradient.T.contiguous()


class StockPPGNN(PlainPPGNN):
    fused = True

    def __init__(self, store: Store, settings: PPGNNSettings, device: str = "cpu") -> None:
        super().__init__(store, settings, True, device)
        self.adjacency = _csr(store.graph.operator("gcn"), device)
        if self.x.count_nonzero() <= FULLEST_SPARSE * self.x.numel():
            x = sp.csr_array(self.x.cpu().numpy())
            offsets = sp.csr_array((np.arange(x.nnz), x.indices, x.indptr), x.shape).T.tocsr()
            self.x, self.transposed = _csr(x, device), _csr(offsets, device)
            self.order = torch.tensor(offsets.data, device=device)
            # The same matrix, laid out so that its transpose is contiguous.
            self.first.weight = nn.Parameter(self.first.weight.detach().T.contiguous().T)

    def first_layer(self) -> Tensor:
        if not self.x.is_sparse_csr:
            return super().first_layer()
        if not self.training:
            return torch.addmm(self.first.bias, self.x, self.first.weight.T)
        values = self.drop(self.x.values())
        x, transposed = _with(self.x, values), _with(self.transposed, values.index_select(0, self.order))
        return CsrProduct.apply(x, transposed, self.first.weight.T) + self.first.bias

    def spread(self, x: Tensor) -> Tensor:
        return CsrProduct.apply(self.adjacency, self.adjacency, x)

    def filtered(self, z: Tensor, h: Tensor) -> Tensor:
        """With the few signals as rows. As columns they can take many times as long."""
        return Transpose.apply((h.T * (Transpose.apply(z) @ self.u)) @ self.u.T)

    def drop(self, x: Tensor, rate: float | None = None) -> Tensor:
        """Comparing uniform numbers is faster than the Bernoulli draws of `F.dropout`."""
        rate = self.settings.dropout if rate is None else rate
        return x * torch.rand_like(x).ge_(rate).div_(1 - rate) if self.training else x


def _csr(matrix: sp.csr_array, device: str) -> Tensor:
    """With 32-bit indices, which torch would otherwise make anew for each product."""
    arrays = matrix.indptr.astype(np.int32), matrix.indices.astype(np.int32), matrix.data.astype(np.float32)
    return torch.sparse_csr_tensor(*map(torch.from_numpy, arrays), matrix.shape).to(device)


def _with(matrix: Tensor, values: Tensor) -> Tensor:
    return torch.sparse_csr_tensor(matrix.crow_indices(), matrix.col_indices(), values, matrix.shape)
