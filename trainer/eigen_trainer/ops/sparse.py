"""Sparse matrices whose backward product is as fast as the forward one."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from eigen_storage.system.torch_settings import csr_tensor
from eigen_trainer.ops import kernels
from eigen_trainer.ops.kernels import csr
from eigen_trainer.ops.placement import Placement


@dataclass(frozen=True, eq=False)
class Sparse:
    """A CSR matrix that is not learned. It keeps its transpose's layout, which torch would sort out anew
    in every backward pass."""

    indptr: Tensor
    indices: Tensor
    values: Tensor
    shape: tuple[int, int]
    mirror: tuple[Tensor, Tensor, Tensor] | None
    """The transpose's indptr and indices, and where its values lie among ours. None if symmetric."""

    @classmethod
    def of(cls, matrix: sp.csr_array, placement: Placement, symmetric: bool = False) -> Sparse:
        index = torch.int32 if max(matrix.nnz, *matrix.shape) < 2**31 else torch.int64

        def place(array: np.ndarray, dtype: torch.dtype = index) -> Tensor:
            return torch.as_tensor(array, dtype=dtype, device=placement.device)

        mirror = None
        if not symmetric:
            places = sp.csr_array(
                (np.arange(matrix.nnz), matrix.indices, matrix.indptr), matrix.shape
            ).tocsc()
            mirror = (place(places.indptr), place(places.indices), place(places.data))
        values = place(matrix.data, placement.dtype)
        return cls(place(matrix.indptr), place(matrix.indices), values, matrix.shape, mirror)

    @property
    def parts(self) -> tuple[Tensor, Tensor, Tensor]:
        return self.indptr, self.indices, self.values

    def with_values(self, values: Tensor) -> Sparse:
        return replace(self, values=values)

    def times(self, dense: Tensor, bias: Tensor | None = None) -> Tensor:
        """self @ dense + bias, differentiable in both."""
        if torch.is_grad_enabled():
            return _Product.apply(self, dense, bias)
        return _product(self.parts, dense, bias)

    def transpose_times(self, dense: Tensor) -> Tensor:
        if self.mirror is None:
            return self.times(dense)
        return _product(self._transposed, dense, None)

    @cached_property
    def _transposed(self) -> tuple[Tensor, Tensor, Tensor]:
        assert self.mirror is not None
        indptr, indices, places = self.mirror
        return indptr, indices, self.values.index_select(0, places)


def _product(parts: tuple[Tensor, Tensor, Tensor], dense: Tensor, bias: Tensor | None) -> Tensor:
    if kernels.serves(dense):
        return csr.product(parts, dense, bias)
    out = csr_tensor(parts, (len(parts[0]) - 1, len(dense))) @ dense.contiguous()
    return out if bias is None else out.add_(bias)


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, matrix: Sparse, dense: Tensor, bias: Tensor | None) -> Tensor:
        ctx.matrix = matrix
        return matrix.times(dense, bias)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[None, Tensor, Tensor | None]:
        return None, ctx.matrix.transpose_times(grad), grad.sum(0) if ctx.needs_input_grad[2] else None
