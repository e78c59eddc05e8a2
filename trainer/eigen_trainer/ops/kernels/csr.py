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
    """Masked stores are slow, so a row's last vectors spill into the next rows of `out`, which is
    contiguous. Those are written afterwards."""
    width = out.shape[1]
    for j in range((width - 1) // (WIDE * LANES) * (WIDE * LANES), -1, -WIDE * LANES):
        if width - j > LANES:
            start = simd.load(bias, (j,), WIDE, width - j)
            for i in range(low, high):
                row = add_row(start, indptr, indices, values, dense, i, j)
                simd.store(out, (i, j), row, (high - i) * width - j)
        else:
            narrow = simd.load(bias, (j,), 1, width - j)
            for i in range(low, high):
                single = _add_narrow_row(narrow, indptr, indices, values, dense, i, j)
                simd.store(out, (i, j), single, (high - i) * width - j)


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
