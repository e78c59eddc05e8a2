"""A polynomial in a sparse matrix, applied to one cache line of columns at a time.

So narrow a strip stays in the cache through all the powers. On a small graph each thread has a strip of its
own; on a large one the threads share one by rows.
"""

from typing import NamedTuple

import numpy as np
import torch
from numba import njit, prange
from torch import Tensor
from torch.nn.functional import normalize
from torch.utils.weak import WeakIdKeyDictionary

from eigen_storage.system import simd
from eigen_storage.system.simd import ROW_VECTORS
from eigen_trainer.ops.kernels import arrays, empty, parallel_kernel, thread_count
from eigen_trainer.ops.kernels.csr import product, share

STRIP = simd.ROW
SMALL_NODES = 8192
CACHED_NODES = 32_768
"""Past so many, a strip is too large for the caches, and its rows are fetched `AHEAD` entries early."""
AHEAD = 8
SLICE = 4
WINDOW = 512
"""On a large graph, rows are sorted by length within runs of so many, which leaves neighbours close."""
HUB = 128
"""Longer rows are sorted among themselves: a window has too few that are alike."""
SPREAD = 20
"""The products that tell a graph's communities apart."""
TOTAL, OTHER = 2, 3
"""A strip's buffers, after the two that the terms take turns in. The other one holds the probe, or Z."""


class Sliced(NamedTuple):
    """A symmetric matrix in slices of four rows of about one length, padded to the longest (SELL-C-σ).

    Four sums at once hide the latency of each, and a processor can predict where sorted rows end.
    """

    places: np.ndarray
    """(n,) each node's row."""
    starts: np.ndarray
    """(slices + 1,) where each slice begins in the two arrays below."""
    indices: np.ndarray
    """(entries + AHEAD, SLICE)."""
    values: np.ndarray

    @classmethod
    def of(cls, matrix: tuple[Tensor, ...]) -> Sliced:
        indptr, indices, values = arrays(*matrix)
        nodes, lengths = len(indptr) - 1, np.diff(indptr)
        if nodes <= SMALL_NODES:
            order = lengths.argsort(kind="stable")
        else:
            near = _by_neighbourhood(matrix)
            windows = np.where(lengths[near] < HUB, np.arange(nodes) // WINDOW, -1)
            order = near[np.lexsort((lengths[near], windows))]
        places = order.argsort().astype(np.uint32)
        longest = np.pad(lengths[order], (0, -nodes % SLICE)).reshape(-1, SLICE).max(axis=1)
        starts = np.r_[0, longest.cumsum()]
        slices, lanes = np.divmod(places, SLICE)
        at = np.arange(len(indices)) + (starts[slices] - indptr[:-1]).repeat(lengths), lanes.repeat(lengths)
        columns, entries = (np.zeros((starts[-1] + AHEAD, SLICE), dtype) for dtype in (np.uint32, np.float32))
        columns[at], entries[at] = places[indices], values
        return cls(places, starts, columns, entries)


def _by_neighbourhood(matrix: tuple[Tensor, ...]) -> np.ndarray:
    """An order in which most neighbours are close. Noise that has spread along the edges is alike within a
    community, and a k-d tree of it keeps each together."""
    from scipy.spatial import KDTree

    noise = torch.from_numpy(
        np.random.default_rng(0).standard_normal((len(matrix[0]) - 1, STRIP), np.float32)
    )
    for _ in range(SPREAD):
        noise = product(matrix, noise, None)
    return KDTree(normalize(noise).numpy(), WINDOW // 8).indices


_sliced = WeakIdKeyDictionary()
"""By the tensor of a matrix's values."""


def series(
    matrix: tuple[Tensor, ...], rule: tuple[int, int], gamma: Tensor, z: Tensor, probes: Tensor | None
) -> tuple[Tensor, Tensor]:
    """Σ_j gamma[j, s] P_j z[s] as (S, n, C), and the products ⟨P_j z[s], probes[s]⟩ as (order + 1, S).

    P₀ = I and P_j = a A P_{j-1} − c P_{j-2}, where (a, c) is the rule. (1, 0) gives the powers of A.
    """
    if (sliced := _sliced.get(matrix[2])) is None:
        sliced = _sliced[matrix[2]] = Sliced.of(matrix)
    count, nodes, classes = z.shape
    threads, columns = thread_count(), count * classes
    strips = -(-columns // STRIP)
    weights = np.zeros((len(gamma), strips * STRIP), np.float32)
    weights[:, :columns] = gamma.numpy(force=True).repeat(classes, axis=1)
    work = empty(
        min(threads, strips) if nodes <= SMALL_NODES else 1, 4, nodes + -nodes % SLICE, STRIP
    ).numpy()
    work[:, :, nodes:] = 0
    out, dots = empty(*z.shape), np.zeros((threads, *weights.shape), np.float32)
    signals = (each.reshape(-1) for each in arrays(z, z[:0] if probes is None else probes, out))
    offsets = (np.arange(count)[:, None] * (nodes * classes) + np.arange(classes)).ravel()
    _series(*rule, *sliced, weights, offsets, classes, *signals, work, dots, nodes > CACHED_NODES)
    return out, torch.from_numpy(dots.sum(0)[:, :columns].reshape(len(gamma), count, classes).sum(2))


@parallel_kernel
def _series(  # type: ignore[no-untyped-def]
    a, c, places, starts, indices, values, weights, offsets, classes, z, probes, out, work, dots, distant
):
    threads, terms, strips = len(dots), len(weights), weights.shape[1] // STRIP
    probing = len(probes) > 0
    for first in range(0, strips, len(work)):
        for j in range(-1, terms + 1):
            for task in prange(min(len(work), strips - first) * threads):
                own, part = np.int64(task) // threads, np.int64(task) % threads
                buffers, column = work[own], (first + own) * STRIP
                lanes = offsets[column : column + STRIP]
                low, high = len(places) * part // threads, len(places) * (part + 1) // threads
                if j < 0:
                    _copy(z, lanes, classes, buffers[0 if probing else OTHER], places, low, high, True)
                    if probing:
                        _copy(probes, lanes, classes, buffers[OTHER], places, low, high, True)
                        # The rows that pad the last slice may hold a NaN of the strip before.
                        for row in range(len(places), 0 if part else buffers.shape[1]):
                            simd.store(buffers[0], row, simd.zeros(buffers))
                elif j == terms:
                    _copy(
                        out,
                        lanes,
                        classes,
                        buffers[TOTAL if probing else 1 - j % 2],
                        places,
                        low,
                        high,
                        False,
                    )
                else:
                    low, high = share(starts, part, threads), share(starts, part + 1, threads)
                    weight = simd.load(weights, (j if probing else terms - 1 - j, column))
                    dot = _term(
                        a, c, starts, indices, values, buffers, j, weight, low, high, probing, distant
                    )
                    simd.store(dots, (part, j, column), dot)


@njit(cache=True)
def _term(a, c, starts, indices, values, buffers, j, weight, low, high, probing, distant):  # type: ignore[no-untyped-def]
    """Slices of term j from the two before. With a probe that is P_j Z, which is added to the total and
    multiplied by the probe. Without, it is a step of Clenshaw's sum, which passes over less memory."""
    zero = dot = simd.zeros(buffers)
    now, before, total, other = buffers[j % 2], buffers[1 - j % 2], buffers[TOTAL], buffers[OTHER]
    for k in range(np.uint64(low), np.uint64(high)):
        r0 = r1 = r2 = r3 = zero
        for p in range(np.uint64(starts[k]), np.uint64(starts[k + np.uint64(1)] if j else 0)):
            if distant:
                for r in range(SLICE):
                    simd.prefetch(before, indices[p + np.uint64(AHEAD), r], ROW_VECTORS, 2)
            r0 = simd.madd(values[p, 0], simd.load(before, indices[p, 0]), r0)
            r1 = simd.madd(values[p, 1], simd.load(before, indices[p, 1]), r1)
            r2 = simd.madd(values[p, 2], simd.load(before, indices[p, 2]), r2)
            r3 = simd.madd(values[p, 3], simd.load(before, indices[p, 3]), r3)
        for r in range(SLICE):
            i, sums = np.int64(k) * SLICE + r, r0 if r == 0 else r1 if r == 1 else r2 if r == 2 else r3
            if not probing:
                row = simd.madd(a, sums, simd.madd(weight, simd.load(other, i), zero))
            else:
                row = simd.madd(a, sums, zero) if j else simd.load(now, i)
            if c and j > 1:
                row = simd.madd(-c, simd.load(now, i), row)
            simd.store(now, i, row)
            if probing:
                simd.store(total, i, simd.madd(row, weight, simd.load(total, i) if j else zero))
                dot = simd.madd(row, simd.load(other, i), dot)
    return dot


@njit(cache=True)
def _copy(signals, lanes, classes, strip, places, low, high, inward):  # type: ignore[no-untyped-def]
    """Between a strip and flat (S, n, C) signals, where `lanes` says where each of its columns starts."""
    for i in range(np.uint64(low), np.uint64(high)):
        row, first = places[i], np.int64(i) * classes
        if inward:
            simd.store(strip, row, simd.zeros(strip))
            for lane in range(len(lanes)):
                strip[row, lane] = signals[np.uint64(lanes[lane] + first)]
        else:
            for lane in range(len(lanes)):
                signals[np.uint64(lanes[lane] + first)] = strip[row, lane]
