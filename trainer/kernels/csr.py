"""A CSR matrix times a dense one, with each output row summed in registers."""

import numba
import numpy as np
import torch
from numba import njit, prange
from torch import Tensor

from trainer.kernels import arrays, empty, simd
from trainer.kernels.simd import LANES

WIDE = 4
AHEAD = 12


def product(matrix: tuple[Tensor, ...], dense: Tensor, bias: Tensor | None) -> Tensor:
    """A @ dense + bias, where `matrix` is A's indptr, indices and values."""
    out = empty(len(matrix[0]) - 1, dense.shape[1])
    bias = torch.zeros(dense.shape[1]) if bias is None else bias
    _product(numba.get_num_threads(), *arrays(*matrix, dense, bias, out))
    return out


@njit(parallel=True, cache=True, nogil=True)
def _product(parts, indptr, indices, values, dense, bias, out):  # type: ignore[no-untyped-def]
    for part in prange(parts):
        low, high = share(indptr, part, parts), share(indptr, part + 1, parts)
        multiply_rows(indptr, indices, values, dense, bias, out, low, high)


@njit(cache=True)
def multiply_rows(indptr, indices, values, dense, bias, out, low, high):  # type: ignore[no-untyped-def]
    width, last = out.shape[1], np.uint64(len(indices) - 1)
    for j in range(0, width, WIDE * LANES):
        start = simd.load(bias, (j,), 1, WIDE, width - j)
        for i in range(low, high):
            row = start
            for p in range(np.uint64(indptr[i]), np.uint64(indptr[i + 1])):
                simd.prefetch(dense, (indices[min(p + np.uint64(AHEAD), last)], j), WIDE)
                vectors = simd.load(dense, (indices[p], j), 1, WIDE, width - j)
                row = simd.add_outer(row, simd.fill(values[p], 1), vectors)
            simd.store(out, (i, j), row, 1, width - j)


@njit(cache=True)
def share(indptr: np.ndarray, part: int, parts: int) -> int:
    """The first row of a thread's share. Shares hold equally many entries, since degrees are skewed."""
    low, high = 0, len(indptr) - 1
    target = (indptr[high] + 4 * high) * np.int64(part) // parts  # a row costs about as much as four entries
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if indptr[middle] + 4 * middle < target else (low, middle)
    return low
