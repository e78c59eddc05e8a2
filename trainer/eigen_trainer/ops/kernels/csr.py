"""A CSR matrix times a dense one, with each output row summed in registers."""

from collections.abc import Callable

import numpy as np
import torch
from numba import njit, prange
from torch import Tensor

from eigen_storage.system import simd
from eigen_storage.system.simd import LANES
from eigen_trainer.ops.kernels import arrays, empty, parallel_kernel, thread_count

WIDE = 4
AHEAD = 12


def product(matrix: tuple[Tensor, ...], dense: Tensor, bias: Tensor | None) -> Tensor:
    """A @ dense + bias, where `matrix` is A's indptr, indices and values."""
    out = empty(len(matrix[0]) - 1, dense.shape[1])
    bias = torch.zeros(dense.shape[1]) if bias is None else bias
    _product(thread_count(), *arrays(*matrix, dense, bias, out))
    return out


@parallel_kernel
def _product(parts, indptr, indices, values, dense, bias, out):  # type: ignore[no-untyped-def]
    for part in prange(parts):
        low, high = share(indptr, part, parts), share(indptr, part + 1, parts)
        multiply_rows(indptr, indices, values, dense, bias, out, low, high)


def _row_adder(wide: int) -> Callable:
    @njit(inline="always")
    def add(block, indptr, indices, values, dense, i, j):  # type: ignore[no-untyped-def]
        """The block, plus `wide` vectors of row i of A @ dense, from column j on."""
        valid, last, total = dense.shape[1] - j, np.uint64(len(indices) - 1), block
        for p in range(np.uint64(indptr[i]), np.uint64(indptr[i + 1])):
            simd.prefetch(dense, (indices[min(p + np.uint64(AHEAD), last)], j), wide, 2)
            total = simd.madd(values[p], simd.load(dense, (indices[p], j), wide, valid), total)
        return total

    return add


add_row, _add_narrow_row = _row_adder(WIDE), _row_adder(1)


@njit(cache=True)
def multiply_rows(indptr, indices, values, dense, bias, out, low, high):  # type: ignore[no-untyped-def]
    for j in range(0, out.shape[1], WIDE * LANES):
        valid = out.shape[1] - j
        if valid > LANES:
            start = simd.load(bias, (j,), WIDE, valid)
            for i in range(low, high):
                simd.store(out, (i, j), add_row(start, indptr, indices, values, dense, i, j), valid)
        else:
            narrow = simd.load(bias, (j,), 1, valid)
            for i in range(low, high):
                row = _add_narrow_row(narrow, indptr, indices, values, dense, i, j)
                simd.store(out, (i, j), row, valid)


@njit(cache=True)
def share(indptr: np.ndarray, part: int, parts: int, cost: int = 4) -> int:
    """The first row of a thread's share. Degrees are skewed, so shares hold equally many entries, where a row
    itself costs as much as `cost` of them."""
    low, high = 0, len(indptr) - 1
    target = (indptr[high] + cost * high) * np.int64(part) // parts
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if indptr[middle] + cost * middle < target else (low, middle)
    return low
