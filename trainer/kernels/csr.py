"""A CSR matrix times a dense one, with each output row summed in registers."""

import numba
import numpy as np
import torch
from numba import njit, prange
from torch import Tensor

from trainer.kernels import empty, simd
from trainer.kernels.simd import LANES

WIDE = 4
AHEAD = 12


def product(indptr: Tensor, indices: Tensor, values: Tensor, dense: Tensor, bias: Tensor | None) -> Tensor:
    """A @ dense + bias, for the matrix A with these CSR arrays."""
    out = empty(len(indptr) - 1, dense.shape[1])
    bias = torch.zeros(dense.shape[1]) if bias is None else bias
    arrays = (part.detach().contiguous().numpy() for part in (indptr, indices, values, dense, bias, out))
    _product(*arrays, numba.get_num_threads())
    return out


@njit(parallel=True, cache=True, nogil=True)
def _product(indptr, indices, values, dense, bias, out, parts):  # type: ignore[no-untyped-def]
    width, last = out.shape[1], np.uint64(len(indices) - 1)
    for part in prange(parts):
        for i in range(_share(indptr, part, parts), _share(indptr, part + 1, parts)):
            for j in range(0, width, WIDE * LANES):
                block = simd.load(bias, (j,), 1, WIDE, width - j)
                for p in range(np.uint64(indptr[i]), np.uint64(indptr[i + 1])):
                    simd.prefetch(dense, (indices[min(p + np.uint64(AHEAD), last)], j), WIDE)
                    vectors = simd.load(dense, (indices[p], j), 1, WIDE, width - j)
                    block = simd.add_outer(block, simd.splats(values, (p,), 1), vectors)
                simd.store(out, (i, j), block, 1, width - j)


@njit(cache=True)
def _share(indptr: np.ndarray, part: int, parts: int) -> int:
    """The first row of a thread's share. Shares hold equally many entries, since degrees are skewed."""
    low, high = 0, len(indptr) - 1
    target = (indptr[high] + 4 * high) * np.int64(part) // parts  # a row costs about as much as four entries
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if indptr[middle] + 4 * middle < target else (low, middle)
    return low
