"""ClenshawGCN's layers for a stack, each in one pass either way.

    S_l = a Ã H_{l-1} − c H_{l-2} + α_l H*        H_l = dropout(ReLU(S_l M_l + b_l))

A block of rows goes through all of that while it is in the first-level cache, and H_l takes the place of
H_{l-2}. The gradient D_l of S_l obeys the same recurrence, run from the last layer to the first. A thread
takes a whole fit through all its layers if there are enough fits. Otherwise the threads meet after each.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from numba import int32, njit, prange, uint64
from numba.cpython.unsafe.numbers import trailing_zeros
from torch import Tensor

from eigen_storage.system import simd
from eigen_storage.system.simd import LANES
from eigen_trainer.ops.kernels import arrays, empty, parallel_kernel, thread_count
from eigen_trainer.ops.kernels.blocks import (
    ALL,
    BLOCK,
    Recycler,
    add_outer,
    gather,
    inner,
    multiply,
    padded,
    parts_of_each,
    scatter,
    total,
)
from eigen_trainer.ops.kernels.csr import share
from eigen_trainer.ops.kernels.factoring import Factored
from eigen_trainer.ops.kernels.masking import Noise

ROW_COST = 48
_ONES = np.ones(LANES, np.float32)
SHIFT, ALPHA = -2, -1
"""The last rows of a layer's gradients, which start with those of Mᵀ."""


class Ladder(NamedTuple):
    """What a pass through the layers needs besides its signal and its weights."""

    matrix: Factored
    rule: tuple[int, int]
    """(a, c)."""
    masks: Noise
    """Layer by layer, for the first ones, which have a ReLU and dropout. They span whole vectors."""
    memory: Recycler


def forward(ladder: Ladder, inputs: Sequence[Tensor], learning: bool) -> tuple[Tensor, Tensor, Tensor]:
    """H_K from (H*, α, M, b), and if `learning` each S_l and the lanes that have passed each ReLU."""
    start, alphas, mixes, shifts = inputs
    (fits, nodes, size), layers = start.shape, alphas.shape[1]
    own = padded(start), *arrays(alphas), padded(mixes), padded(shifts)[:, :, None]
    width = own[0].shape[2]
    out, sums = empty(fits, nodes, width), ladder.memory.empty(fits, layers, nodes * learning, width)
    passed = torch.empty(len(ladder.masks.keys), nodes * learning, width // LANES, dtype=torch.uint16)
    results = arrays(sums, passed, out)
    for launch in _launches(ladder, fits, layers, width):
        _forward(*launch, *own, *results)
    return out[..., :size], sums, passed


def backward(ladder: Ladder, saved: Sequence[Tensor], grad: Tensor) -> tuple[Tensor, ...]:
    """The gradients of (H*, α, M, b), from (H*, α, M), what `forward` has left, and the gradient of H_K."""
    start, alphas, mixes, sums, passed = saved
    (fits, layers, nodes, width), size = sums.shape, start.shape[2]
    parts = parts_of_each(fits)
    grad_start, grads = empty(fits, nodes, width), torch.zeros(fits * parts, layers, size + 2, width).numpy()
    own = padded(start), padded(mixes.mT), padded(grad), *arrays(alphas, sums, passed, grad_start), grads
    for launch in _launches(ladder, fits, layers, width):
        _backward(*launch, *own)
    totals = total(grads, parts)[..., :size]
    found = totals[:, :, ALPHA].sum(-1), totals[:, :, :SHIFT].mT, totals[:, :, SHIFT]
    return grad_start[..., :size], *map(torch.from_numpy, found)


def _launches(ladder: Ladder, fits: int, layers: int, width: int) -> Iterator[tuple]:
    """What both kernels start with. Fits that follow each other on a thread use the same states."""
    parts = parts_of_each(fits)
    threads, at_once = min(thread_count(), fits * parts), layers if parts == 1 else 1
    states = empty(threads if parts == 1 else fits, 2, len(ladder.matrix.indptr) - 1, width).numpy()
    work = torch.zeros(threads, BLOCK + 1, width).numpy()
    for done in range(0, layers, at_once):
        yield parts, done, done + at_once, ladder.matrix, *ladder.rule, ladder.masks, states, work


@parallel_kernel
def _forward(  # type: ignore[no-untyped-def]
    parts, begin, end, matrix, a, c, masks, states, work, start, alphas, mixes, shifts, sums, passed, out
):
    (fits, nodes, width), layers = start.shape, mixes.shape[1]
    for thread in prange(len(work)):
        for task in range(np.int64(thread), fits * parts, len(work)):
            s, part = divmod(task, parts)
            first, last = _share(matrix, nodes, part, parts), _share(matrix, nodes, part + 1, parts)
            own, spare = states[s % len(states)], work[thread]
            for layer in range(begin, end):
                mask, h = layer * fits + s, own[layer % 2] if layer < layers - 1 else out[s]
                for low in range(first, last, BLOCK):
                    high = min(low + BLOCK, last)
                    rows, new = sums[s, layer, low:high] if sums.size else spare[: high - low], h[low:high]
                    _recur(matrix, a, c, layer, own, alphas[s, layer], start[s], low, spare[BLOCK:], rows)
                    ahead = start[s, high:], h[high:], sums[s, layer, high:] if sums.size else spare
                    multiply(width, rows, mixes[s, layer], shifts[s, layer], new, ahead)
                    if mask < len(passed):
                        _activate(masks, mask, low, new, passed[mask, low:])


@parallel_kernel
def _backward(  # type: ignore[no-untyped-def]
    parts, begin, end, matrix, a, c, masks, states, work, start, mixes, grad, alphas, sums, passed, out, grads
):
    (fits, nodes, width), layers = start.shape, mixes.shape[1]
    for thread in prange(len(work)):
        for task in range(np.int64(thread), fits * parts, len(work)):
            s, part = divmod(task, parts)
            first, last = _share(matrix, nodes, part, parts), _share(matrix, nodes, part + 1, parts)
            own, spare, entries = states[s % len(states)], work[thread], _room(matrix, width)
            for done in range(begin, end):
                layer = layers - 1 - done
                mask, found, zeros = layer * fits + s, grads[task, layer], spare[BLOCK:]
                for low in range(first, last, BLOCK):
                    high = min(low + BLOCK, last)
                    back, d = spare[: high - low], own[done % 2, low:high]
                    _recur(matrix, a, c, done, own, np.float32(done == 0), grad[s], low, zeros, back)
                    if mask < len(passed):
                        _keep_passed(back, masks.scales[mask], passed[mask, low:])
                    if _list_entries(back, entries):
                        listed = (entries[0][: high - low + 1], *entries[1:])
                        gather(width, listed, mixes[s, layer], zeros, d)
                        scatter(width, listed, sums[s, layer, low:], found)
                    else:
                        ahead = sums[s, layer, low:], start[s, low:], out[s, low:]
                        multiply(width, back, mixes[s, layer], zeros, d, ahead)
                        add_outer(width, back, sums[s, layer, low:high], found[:SHIFT])
                    _add_gradients(back, d, start[s, low:], alphas[s, layer], done, out[s, low:], found)


@inner
def _share(matrix, nodes, part, parts):  # type: ignore[no-untyped-def]
    """Shares start at a whole block, since its common sums are its own."""
    return nodes if part == parts else share(matrix.indptr[: nodes + 1], part, parts, ROW_COST) & -BLOCK


@inner
def _recur(matrix, a, c, done, states, weight, source, low, zeros, out):  # type: ignore[no-untyped-def]
    """A block of a Ã before − c earlier + weight source. A state that does not exist yet is not read."""
    indptr, indices, values, sums = matrix
    (count, width), earlier, before = out.shape, states[done % 2], states[1 - done % 2]
    if done:
        first, last = sums[low // BLOCK], sums[low // BLOCK + 1]
        gather(width, (indptr[first : last + 1], indices, values), before, zeros, before[first:])
        gather(width, (indptr[low : low + count + 1], indices, values), before, zeros, out)
    # A term that is left out is 0 times one that is not, which spares the loop its branches.
    x, p, q = out if done else source[low:], a * (done > 0), -c * (done > 1)
    y = earlier[low:] if q else x
    z = source[low:] if weight else x
    for at in range(0, out.size, LANES):
        row = simd.madd(p, simd.load(x, (at,), 1, ALL), simd.zeros(out, 1))
        row = simd.madd(q, simd.load(y, (at,), 1, ALL), row)
        simd.store(out, (at,), simd.madd(weight, simd.load(z, (at,), 1, ALL), row), ALL)


@njit
def _room(matrix, width):  # type: ignore[no-untyped-def]
    """For a block in CSR."""
    index, most = matrix.indptr.dtype, BLOCK * width
    return np.zeros(BLOCK + 1, index), np.zeros(most, index), np.zeros(most, np.float32)


@inner
def _list_entries(x, room):  # type: ignore[no-untyped-def]
    """Put a block in CSR, unless it has too few zeros to gain. Training shuts most of a ReLU's lanes."""
    (indptr, indices, values), width, count = room, x.shape[1], 0
    allowed = width * width // (2 * width + 6 * LANES)
    for i in range(len(x)):
        for base in range(0, width, 64):
            bits = uint64(0)
            for j in range(min(64, width - base) // LANES):
                lanes = simd.lanes_not(simd.load(x, (i, base + j * LANES), 1, ALL), "==")
                bits |= lanes << uint64(j * LANES)
            while bits:
                column = uint64(base) + trailing_zeros(bits)
                indices[uint64(count)], values[uint64(count)] = column, x[i, column]
                count, bits = count + 1, bits & (bits - uint64(1))
        if count > allowed * (i + 3):
            return False
        indptr[i + 1] = count
    return True


@inner
def _activate(masks, mask, low, x, passed):  # type: ignore[no-untyped-def]
    """ReLU and dropout in place. An entry that is exactly 0 passes, so that it gets a gradient."""
    key, threshold, scale, zero = (
        masks.keys[mask],
        masks.thresholds[mask],
        masks.scales[mask],
        simd.zeros(x, 1),
    )
    if not (key or passed.size):
        for at in range(0, x.size, LANES):
            block = simd.load(x, (at,), 1, ALL)
            simd.store(x, (at,), simd.where_positive(block, block), ALL)
        return
    ones = simd.load(_ONES, (0,), 1, ALL)
    for i in range(len(x)):
        factor = int32(key * masks.rows[low + i])
        for v in range(x.shape[1] // LANES):
            block, marks = (
                simd.load(x, (i, v * LANES), 1, ALL),
                simd.load(masks.columns, (v * LANES,), 1, ALL),
            )
            kept = simd.where_reaching(factor, marks, threshold, ones)
            if passed.size:
                passed[i, v] = simd.lanes_not(block, "<") & simd.lanes_not(kept, "==")
            left = simd.where_reaching(factor, marks, threshold, simd.where_positive(block, block))
            simd.store(x, (i, v * LANES), simd.madd(scale, left, zero), ALL)


@inner
def _keep_passed(x, scale, passed):  # type: ignore[no-untyped-def]
    for v in range(x.size // LANES):
        block = simd.madd(scale, simd.load(x, (v * LANES,), 1, ALL), simd.zeros(x, 1))
        simd.store(x, (v * LANES,), simd.only_lanes(passed.flat[v], block), ALL)


@inner
def _add_gradients(back, d, start, alpha, done, grad_start, found):  # type: ignore[no-untyped-def]
    """With P, the gradient before the ReLU, in `back`: b gets the sum of P, α ⟨D, H*⟩ and H* αD."""
    shifts, dots = found[SHIFT], found[ALPHA]
    for i in range(len(d)):
        for j in range(0, d.shape[1], LANES):
            row = simd.load(d, (i, j), 1, ALL)
            simd.add_to(shifts, (j,), simd.load(back, (i, j), 1, ALL))
            simd.add_to(dots, (j,), simd.madd(row, simd.load(start, (i, j), 1, ALL), simd.zeros(d, 1)))
            known = simd.load(grad_start, (i, j), 1, ALL) if done else simd.zeros(d, 1)
            simd.store(grad_start, (i, j), simd.madd(alpha, row, known), ALL)
