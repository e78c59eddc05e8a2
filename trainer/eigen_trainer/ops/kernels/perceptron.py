"""Dropout, linear, ReLU, dropout, linear on sparse features, in one pass each way.

As separate layers these are a dozen short passes, which two threads spend mostly waiting for each other's
cache lines and for Python. Here a block of rows goes through all of them at once.
"""

import numpy as np
from numba import njit, prange
from torch import Tensor

from eigen_storage.system import simd
from eigen_storage.system.simd import LANES
from eigen_trainer.ops.kernels import arrays, empty, parallel_kernel, thread_count
from eigen_trainer.ops.kernels.csr import WIDE, multiply_rows, share
from eigen_trainer.ops.kernels.masking import Noise, drop_range

BLOCK = 64
TALL = 8


def forward(
    x: tuple[Tensor, ...], weights: tuple[Tensor, ...], masks: tuple[Noise, Noise]
) -> tuple[Tensor, Tensor, Tensor]:
    """From X in CSR and (W₁, b₁, W₂, b₂): the output, then X's values and the hidden layer after dropout."""
    nodes = len(x[0]) - 1
    hidden, out = (empty(nodes + -nodes % TALL, size) for size in weights[2].shape)
    dropped = empty(len(x[2]))
    _forward(masks[0], masks[1], *arrays(*x, *weights, dropped, hidden, out))
    return out[:nodes], dropped, hidden


def backward(
    x: tuple[Tensor, ...], inputs: int, hidden: Tensor, w2: Tensor, grad: Tensor, scale: float
) -> tuple[Tensor, ...]:
    """The gradients of (W₁, b₁, W₂, b₂), given what `forward` left of X and of the hidden layer."""
    size, classes = w2.shape
    # Each thread sums into a copy of its own, which pays only while it has several entries for each row.
    parts = max(1, min(thread_count(), len(x[2]) // (8 * inputs)))
    sums = empty(parts, inputs + 1 + classes, size)
    _backward(np.float32(scale), *arrays(*x, hidden, w2.T, grad, sums))
    w1, b1, w2_transposed = sums.sum(0).split([inputs, 1, classes])
    return w1, b1[0], w2_transposed.T.contiguous(), grad.sum(0)


@parallel_kernel
def _forward(first, second, indptr, indices, values, w1, b1, w2, b2, dropped, hidden, out):  # type: ignore[no-untyped-def]
    nodes, (size, classes), flat = len(indptr) - 1, w2.shape, hidden.reshape(-1)
    for block in prange(-(-nodes // BLOCK)):
        low = np.int64(block) * BLOCK
        high = min(low + BLOCK, nodes)
        drop_range(values, values, dropped, indptr[low], indptr[high], max(1, len(values)), False, first, 0)
        multiply_rows(indptr, indices, dropped, w1, b1, hidden, low, high)
        drop_range(flat, flat, flat, low * size, high * size, size, True, second, 0)
        for c in range(0, classes, LANES):
            bias = simd.load(b2, (c,), 1, classes - c)
            for i in range(low, high, TALL):  # may run into the spare rows at the end
                rows = simd.repeat(bias, TALL)
                for h in range(size):
                    weights = simd.load(w2, (h, c), 1, classes - c)
                    rows = simd.outer_items(hidden, (i, h), size, weights, rows)
                simd.store(out, (i, c), rows, classes - c, TALL)


@parallel_kernel
def _backward(scale, indptr, indices, values, hidden, w2_transposed, grad, sums):  # type: ignore[no-untyped-def]
    """Rows of sums[part]: the gradient of W₁, then of b₁, then of W₂ᵀ."""
    classes, size = w2_transposed.shape
    inputs = sums.shape[1] - 1 - classes
    for part in prange(len(sums)):
        own = sums[part]
        own[:] = 0
        for j in range(0, size, WIDE * LANES):
            for i in range(share(indptr, part, len(sums)), share(indptr, part + 1, len(sums))):
                active, back = simd.load(hidden, (i, j), WIDE, size - j), simd.zeros(own, WIDE)
                for c in range(classes):
                    weights = simd.load(w2_transposed, (c, j), WIDE, size - j)
                    back = simd.madd(grad[i, c] * scale, weights, back)
                    _add_to_row(own, inputs + 1 + c, j, grad[i, c], active)
                back = simd.where_positive(active, back)  # what was dropped is 0 too
                _add_to_row(own, inputs, j, 1, back)
                for p in range(np.uint64(indptr[i]), np.uint64(indptr[i + 1])):
                    _add_to_row(own, indices[p], j, values[p], back)


@njit(inline="always")
def _add_to_row(matrix, row, j, factor, block):  # type: ignore[no-untyped-def]
    valid = matrix.shape[1] - j
    simd.store(matrix, (row, j), simd.madd(factor, block, simd.load(matrix, (row, j), WIDE, valid)), valid)
