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
from numba import prange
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
    total,
)
from eigen_trainer.ops.kernels.csr import share
from eigen_trainer.ops.kernels.factoring import Factored
from eigen_trainer.ops.kernels.masking import Noise, drop_rows

ROW_COST = 48
SHIFT, ALPHA = -2, -1
"""The last rows of a layer's gradients, which start with those of M."""


class Ladder(NamedTuple):
    """What a pass through the layers needs besides its signal and its weights."""

    matrix: Factored
    rule: tuple[int, int]
    """(a, c)."""
    masks: Noise
    """Layer by layer, for those that have a ReLU and dropout, which are the first."""
    memory: Recycler


def forward(ladder: Ladder, inputs: Sequence[Tensor], learning: bool) -> tuple[Tensor, Tensor, Tensor]:
    """H_K from (H*, α, M, b), and if `learning` each S_l and the lanes that each ReLU has shut."""
    start, alphas, mixes, shifts = inputs
    (fits, nodes, size), layers = start.shape, alphas.shape[1]
    own = padded(start), *arrays(alphas), padded(mixes), padded(shifts)[:, :, None]
    width = own[0].shape[2]
    out, sums = empty(fits, nodes, width), ladder.memory.empty(fits, layers, nodes * learning, width)
    shut = torch.empty(len(ladder.masks.keys), nodes * learning, width // LANES, dtype=torch.uint16)
    results = arrays(sums, shut, out)
    for launch in _launches(ladder, fits, layers, width):
        _forward(*launch, *own, *results)
    return out[..., :size], sums, shut


def backward(ladder: Ladder, saved: Sequence[Tensor], grad: Tensor) -> tuple[Tensor, ...]:
    """The gradients of (H*, α, M, b), from (H*, α, M), what `forward` has left, and the gradient of H_K."""
    start, alphas, mixes, sums, shut = saved
    (fits, layers, nodes, width), size = sums.shape, start.shape[2]
    parts = parts_of_each(fits)
    grad_start, grads = empty(fits, nodes, width), torch.zeros(fits * parts, layers, size + 2, width).numpy()
    own = padded(start), padded(mixes.mT), padded(grad), *arrays(alphas, sums, shut, grad_start), grads
    for launch in _launches(ladder, fits, layers, width):
        _backward(*launch, *own)
    totals = total(grads, parts)[..., :size]
    found = totals[:, :, ALPHA].sum(-1), totals[:, :, :SHIFT], totals[:, :, SHIFT]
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
    parts, begin, end, matrix, a, c, masks, states, work, start, alphas, mixes, shifts, sums, shut, out
):
    (fits, nodes, width), (layers, size) = start.shape, mixes.shape[1:3]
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
                    multiply(width, rows, mixes[s, layer], shifts[s, layer], new)
                    if mask < len(shut):
                        if shut.size:
                            _note_negatives(new, shut[mask, low:])
                        drop_rows(size, masks, mask, low, new, new, np.bool_(True), new)


@parallel_kernel
def _backward(  # type: ignore[no-untyped-def]
    parts, begin, end, matrix, a, c, masks, states, work, start, mixes, grad, alphas, sums, shut, out, grads
):
    (fits, nodes, width), (layers, size) = start.shape, mixes.shape[1:3]
    for thread in prange(len(work)):
        for task in range(np.int64(thread), fits * parts, len(work)):
            s, part = divmod(task, parts)
            first, last = _share(matrix, nodes, part, parts), _share(matrix, nodes, part + 1, parts)
            own, spare = states[s % len(states)], work[thread]
            for done in range(begin, end):
                layer = layers - 1 - done
                mask, found, zeros = layer * fits + s, grads[task, layer], spare[BLOCK:]
                for low in range(first, last, BLOCK):
                    high = min(low + BLOCK, last)
                    back, d = spare[: high - low], own[done % 2, low:high]
                    _recur(matrix, a, c, done, own, np.float32(done == 0), grad[s], low, zeros, back)
                    if mask < len(shut):
                        _zero_negatives(back, shut[mask, low:])
                        if masks.keys[mask]:
                            drop_rows(size, masks, mask, low, back, back, np.bool_(False), back)
                    multiply(width, back, mixes[s, layer], zeros, d)
                    add_outer(width, sums[s, layer, low:], back, found[:SHIFT])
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
    for i in range(count):
        for j in range(0, width, LANES):
            row = simd.zeros(out, 1)
            if done:
                row = simd.madd(a, simd.load(out, (i, j), 1, ALL), row)
            if done > 1 and c:
                row = simd.madd(-c, simd.load(earlier, (low + i, j), 1, ALL), row)
            if weight:
                row = simd.madd(weight, simd.load(source, (low + i, j), 1, ALL), row)
            simd.store(out, (i, j), row, ALL)


@inner
def _note_negatives(x, shut):  # type: ignore[no-untyped-def]
    """An entry that is exactly 0 passes the ReLU, so that it gets a gradient."""
    for v in range(x.size // LANES):
        shut.flat[v] = simd.negative_lanes(simd.load(x, (v * LANES,), 1, ALL))


@inner
def _zero_negatives(x, shut):  # type: ignore[no-untyped-def]
    for v in range(x.size // LANES):
        simd.store(x, (v * LANES,), simd.without_lanes(shut.flat[v], simd.load(x, (v * LANES,), 1, ALL)), ALL)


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
