"""A polynomial in a sparse matrix, applied to one cache line of columns at a time.

So narrow a strip stays in the cache through all the powers. On a small graph each thread has a strip of its
own; on a large one the threads share one by rows.
"""

import numpy as np
import torch
from numba import njit, prange
from torch import Tensor
from torch.nn.functional import pad

from eigen_storage.system import simd
from eigen_storage.system.simd import ROW_VECTORS
from eigen_trainer.ops.kernels import arrays, empty, parallel_kernel, thread_count
from eigen_trainer.ops.kernels.csr import AHEAD, share

STRIP = simd.ROW
SMALL_NODES = 8192
TOTAL, PROBE = 2, 3
"""A strip's buffers, after the two that the powers take turns in."""


def series(
    matrix: tuple[Tensor, ...], rule: tuple[int, int], gamma: Tensor, z: Tensor, probes: Tensor | None
) -> tuple[Tensor, Tensor]:
    """Σ_j gamma[j, s] P_j z[s] as (S, n, C), and the products ⟨P_j z[s], probes[s]⟩ as (order + 1, S).

    P₀ = I and P_j = a A P_{j-1} − c P_{j-2}, where (a, c) is the rule. (1, 0) gives the powers of A.
    """
    count, nodes, classes = z.shape
    threads, columns = thread_count(), count * classes
    weights = pad(gamma.repeat_interleave(classes, dim=1), (0, -columns % STRIP))
    work = empty(min(threads, weights.shape[1] // STRIP) if nodes <= SMALL_NODES else 1, 4, nodes, STRIP)
    out, dots = empty(*z.shape), torch.empty(threads, *weights.shape)
    _series(*rule, *arrays(*matrix, weights, z, z[:0] if probes is None else probes, work, out, dots))
    return out, dots[:, :, :columns].unflatten(2, (count, classes)).sum((0, 3))


@parallel_kernel
def _series(a, c, indptr, indices, values, weights, z, probes, work, out, dots):  # type: ignore[no-untyped-def]
    threads, strips = len(dots), weights.shape[1] // STRIP
    for first in range(0, strips, len(work)):
        for j in range(len(weights)):
            for task in prange(min(len(work), strips - first) * threads):
                own, part = np.int64(task) // threads, np.int64(task) % threads
                buffers, column = work[own], (first + own) * STRIP
                low, high = share(indptr, part, threads), share(indptr, part + 1, threads)
                if j == 0:
                    buffers[TOTAL, low:high] = 0
                    _copy(z, buffers[0], column, low, high, True)
                    _copy(probes, buffers[PROBE], column, low, high, True)
                weight = simd.load(weights, (j, column))
                dot = _power(a, c, indptr, indices, values, buffers, j, weight, low, high, len(probes) > 0)
                simd.store(dots, (part, j, column), dot)
                if j == len(weights) - 1:
                    _copy(out, buffers[TOTAL], column, low, high, False)


@njit(cache=True)
def _power(a, c, indptr, indices, values, buffers, j, weight, low, high, probing):  # type: ignore[no-untyped-def]
    """Rows of term j from those before. They are added to the total, and multiplied by the probe."""
    dot, last = simd.zeros(buffers), np.uint64(len(indices) - 1)
    now, before = j % 2, 1 - j % 2
    for i in range(np.uint64(low), np.uint64(high)):
        if j == 0:
            row = simd.load(buffers, (now, i, 0))
        else:
            row = simd.zeros(buffers)
            for p in range(np.uint64(indptr[i]), np.uint64(indptr[i + np.uint64(1)])):
                soon = indices[min(p + np.uint64(2 * AHEAD), last)]
                simd.prefetch(buffers, (before, soon, 0), ROW_VECTORS, 2)
                row = simd.madd(values[p], simd.load(buffers, (before, indices[p], 0)), row)
            row = simd.madd(a, row, simd.zeros(buffers))
            if c and j > 1:
                row = simd.madd(-c, simd.load(buffers, (now, i, 0)), row)
            simd.store(buffers, (now, i, 0), row)
        total = simd.load(buffers, (TOTAL, i, 0))
        simd.store(buffers, (TOTAL, i, 0), simd.madd(row, weight, total))
        if probing:
            dot = simd.madd(row, simd.load(buffers, (PROBE, i, 0)), dot)
    return dot


@njit(cache=True)
def _copy(signals, strip, column, low, high, inward):  # type: ignore[no-untyped-def]
    """Between a strip and the (S, n, C) signals whose columns it holds."""
    count, _, classes = signals.shape
    if inward and count:
        strip[low:high] = 0
    for s in range(column // classes, min(count, (column + STRIP - 1) // classes + 1)):
        c = max(0, column - s * classes)
        lane = s * classes + c - column
        size = min(classes - c, STRIP - lane)
        for i in range(low, high):
            if inward:
                simd.store(strip, (i, lane), simd.load(signals, (s, i, c), ROW_VECTORS, size), size)
            else:
                simd.store(signals, (s, i, c), simd.load(strip, (i, lane), ROW_VECTORS, size), size)
