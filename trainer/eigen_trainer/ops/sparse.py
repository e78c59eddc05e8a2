"""Sparse matrices that multiply a whole stack at once, and whose backward product is as fast."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from eigen_storage.system.torch_settings import csr_tensor
from eigen_trainer.ops import kernels
from eigen_trainer.ops.kernels import blocks, factoring
from eigen_trainer.ops.placement import Placement

NARROW = 16
"""Signals with fewer columns would leave vectors part empty, and so lie side by side for a product."""


@dataclass(frozen=True, eq=False)
class Pattern:
    """Where the entries of a CSR matrix lie."""

    indptr: Tensor
    indices: Tensor
    shape: tuple[int, int]
    _largest: list[Pattern] = field(default_factory=list)

    def repeated(self, count: int) -> Pattern:
        """So many copies along the diagonal. Fewer copies are the start of more."""
        (rows, columns), entries = self.shape, len(self.indices)
        if not self._largest or self._largest[0].shape[0] < count * rows:
            index = _index_type(count * max(entries, rows, columns))
            copies = torch.arange(count, dtype=index, device=self.indices.device)[:, None]
            indptr = torch.cat([self.indptr[:1], (self.indptr[1:] + entries * copies).view(-1)])
            indices = (self.indices + columns * copies).view(-1)
            self._largest[:] = [Pattern(indptr, indices, (count * rows, count * columns))]
        [large], shape = self._largest, (count * rows, count * columns)
        return Pattern(large.indptr[: shape[0] + 1], large.indices[: count * entries], shape)


@dataclass(frozen=True, eq=False)
class Sparse:
    """A matrix that is not learned. It keeps its transpose's pattern, which torch would sort out anew in
    every backward pass."""

    pattern: Pattern
    values: Tensor
    """(entries,), or (S, entries) where each fit of a stack has its own."""
    mirror: tuple[Pattern, Tensor] | None
    """The transpose's pattern, and where its values lie among ours. None if symmetric."""
    memory: blocks.Recycler = field(default_factory=blocks.Recycler)
    """For what the CPU's layers on this matrix keep for their backward pass."""

    @classmethod
    def of(cls, matrix: sp.csr_array, placement: Placement, symmetric: bool = False) -> Sparse:
        index = _index_type(max(matrix.nnz, *matrix.shape))

        def place(array: np.ndarray, dtype: torch.dtype = index) -> Tensor:
            return torch.as_tensor(array, dtype=dtype, device=placement.device)

        def pattern(of: sp.csr_array) -> Pattern:
            return Pattern(place(of.indptr), place(of.indices), of.shape)

        mirror = None
        if not symmetric:
            places = sp.csr_array((np.arange(matrix.nnz), matrix.indices, matrix.indptr), matrix.shape)
            transposed = places.T.tocsr()
            mirror = (pattern(transposed), place(transposed.data))
        return cls(pattern(matrix), place(matrix.data, placement.dtype), mirror)

    @property
    def shape(self) -> tuple[int, int]:
        return self.pattern.shape

    @property
    def parts(self) -> tuple[Tensor, Tensor, Tensor]:
        return self.pattern.indptr, self.pattern.indices, self.values

    @cached_property
    def arrays(self) -> tuple[np.ndarray, ...]:
        """As the CPU's kernels take it."""
        return kernels.arrays(*self.parts)

    def diagonal(self, count: int) -> Tensor:
        """As torch takes it, with the matrix of each of so many fits along the diagonal."""
        pattern, shared = self.pattern.repeated(count), self.values.dim() == 1
        values = self.values.repeat(count) if shared else self.values.reshape(-1)
        return csr_tensor((pattern.indptr, pattern.indices, values), pattern.shape)

    @cached_property
    def tensor(self) -> Tensor:
        """As torch takes it."""
        return csr_tensor(self.parts, self.shape)

    @cached_property
    def factored(self) -> factoring.Factored:
        """With the sums that rows have in common taken out, for the CPU."""
        return factoring.factored(sp.csr_array(self.arrays[::-1], self.shape))

    def with_values(self, values: Tensor) -> Sparse:
        return replace(self, values=values)

    def times(self, dense: Tensor, bias: Tensor | None = None) -> Tensor:
        """self @ dense + bias, from (..., m, w) and (..., w). It is differentiable in both."""
        if torch.is_grad_enabled():
            return _Product.apply(self, dense, bias)
        return _product(self, dense, bias)

    def transpose_times(self, dense: Tensor) -> Tensor:
        return (self if self.mirror is None else self._transposed).times(dense)

    @cached_property
    def _transposed(self) -> Sparse:
        assert self.mirror is not None
        pattern, places = self.mirror
        if self.values.dim() == 1 or not kernels.serves(self.values):
            return Sparse(pattern, self.values.index_select(-1, places), None)
        values = kernels.empty(*self.values.shape)  # torch selects from a vector several times as fast
        for own, row in zip(self.values, values, strict=True):
            torch.index_select(own, 0, places, out=row)
        return Sparse(pattern, values, None)


def side_by_side(signals: Tensor) -> Tensor:
    """(S, n, w) → (n, S·w), which one product serves. It is a view if the signals lie that way."""
    return signals.transpose(0, 1).flatten(1)


def apart(columns: Tensor, count: int) -> Tensor:
    """The reverse, always as a view."""
    return columns.unflatten(1, (count, columns.shape[1] // count)).transpose(0, 1)


def _index_type(largest: int) -> torch.dtype:
    return torch.int32 if largest < 2**31 else torch.int64


def _product(matrix: Sparse, dense: Tensor, bias: Tensor | None) -> Tensor:
    compiled, shape = kernels.serves(dense), dense.shape
    if (
        len(shape) == 3
        and shape[2] < NARROW
        and matrix.values.dim() == 1
        and not (compiled and shape[0] == 1)
    ):
        return apart(
            _product(matrix, side_by_side(dense), None if bias is None else bias.flatten()), len(dense)
        )
    if compiled:
        return blocks.product(matrix.arrays, dense, bias)
    out = dense.new_empty(*dense.shape[:-2], matrix.shape[0], dense.shape[-1])
    flat, whole = out.flatten(0, -2), matrix.tensor if dense.dim() == 2 else matrix.diagonal(len(dense))
    torch.addmm(flat, whole, dense.contiguous().flatten(0, -2), beta=0, out=flat)
    return out if bias is None else out.add_(bias[..., None, :])


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, matrix: Sparse, dense: Tensor, bias: Tensor | None) -> Tensor:
        ctx.matrix = matrix
        return matrix.times(dense, bias)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[None, Tensor, Tensor | None]:
        return None, ctx.matrix.transpose_times(grad), grad.sum(-2) if ctx.needs_input_grad[2] else None
