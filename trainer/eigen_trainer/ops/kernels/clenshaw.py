"""ClenshawGCN's layers, each in one pass either way.

    S_l = a Ã H_{l-1} − c H_{l-2} + α_l H*        H_l = dropout(ReLU(S_l M_l + b_l))

A block of rows goes through all of that while it is in the first-level cache, and H_l takes the place of
H_{l-2}. The gradient D_l of S_l obeys the same recurrence, run from the last layer to the first.
"""

from collections.abc import Sequence

import numpy as np
import torch
from numba import njit, prange
from torch import Tensor

from eigen_storage.system import simd
from eigen_storage.system.simd import ACCUMULATORS, LANES
from eigen_trainer.ops.kernels import arrays, empty, parallel_kernel, thread_count
from eigen_trainer.ops.kernels.csr import WIDE, add_row, share
from eigen_trainer.ops.kernels.masking import Noise

BLOCK = 32
TALL = ACCUMULATORS // 6
"""Rows of a register tile. Buffers have as many spare rows, for a tile to run into."""
ROW_COST = 32
ZEROS, SHIFT, ALPHA = -3, -2, -1
"""The last rows of a layer's gradients, which start with those of M. The first of them stays 0."""

Gate = np.ndarray
"""Which entries of a layer passed its ReLU and dropout. Empty if it has neither."""
Tape = list[tuple[np.ndarray, Gate]]
"""S_l and the gate of each layer, for the backward pass."""
_OPEN = Noise.open(1, np.zeros(0, np.int32), np.zeros(0, np.int32))


def forward(
    matrix: tuple[Tensor, ...],
    rule: tuple[int, int],
    inputs: tuple[Tensor, ...],
    masks: Sequence[Noise],
    learning: bool,
) -> tuple[Tensor, Tape]:
    """H_K from (H*, α, M, b). The first layers have a ReLU and a mask each. The tape needs `learning`."""
    csr, (start, alphas, mixes, shifts) = arrays(*matrix), arrays(*inputs)
    (nodes, size), parts, tape = start.shape, thread_count(), []
    before, earlier, sums = _rows(nodes, size), _rows(nodes, size), _rows(parts * BLOCK, size)
    for layer, alpha in enumerate(alphas):
        mask = masks[layer] if (gated := layer < len(masks)) else _OPEN
        if learning:
            sums = _rows(nodes, size)
        gate = np.empty(nodes * size * (gated and learning), np.uint8)
        step = ((*_coefficients(rule, layer), alpha), csr, before, earlier, start)
        own: tuple = (mixes[layer], shifts[layer], sums, learning, gated, mask, gate)
        _forward(parts, *step, *own)
        tape.append((sums, gate))
        before, earlier = earlier, before
    return torch.from_numpy(before[:nodes]), tape


def backward(
    matrix: tuple[Tensor, ...],
    rule: tuple[int, int],
    inputs: tuple[Tensor, ...],
    masks: Sequence[Noise],
    tape: Tape,
    grad: Tensor,
) -> tuple[Tensor, ...]:
    """The gradients of (H*, α, M, b), given that of H_K."""
    csr, (start, alphas, mixes, source) = arrays(*matrix), arrays(*inputs[:2], inputs[2].mT, grad)
    (nodes, size), parts = start.shape, thread_count()
    before, earlier, work = _rows(nodes, size), _rows(nodes, size), _rows(parts * BLOCK, size)
    grad_start, grads = empty(nodes, size).zero_(), torch.zeros(len(tape), parts, size + TALL + 3, size)
    for done, layer in enumerate(reversed(range(len(tape)))):
        step = ((*_coefficients(rule, done), np.float32(done == 0)), csr, before, earlier, source)
        scale = np.float32(masks[layer].scales[0] if layer < len(masks) else 1)
        own: tuple = (alphas[layer], mixes[layer], *tape[layer], scale, start, work)
        _backward(*step, *own, *arrays(grad_start, grads[layer]))
        before, earlier = earlier, before
    totals = grads.sum(1)
    return grad_start, totals[:, ALPHA].sum(1), totals[:, :size], totals[:, SHIFT]


def _rows(count: int, size: int) -> np.ndarray:
    return empty(count + TALL, size).numpy()


def _coefficients(rule: tuple[int, int], done: int) -> tuple[int, int]:
    """(a, c), with 0 for a state that does not exist yet. Such a state is never read."""
    return rule[0] * (done > 0), rule[1] * (done > 1)


@parallel_kernel
def _forward(parts, factors, csr, before, state, start, mix, shift, sums, keep, gated, mask, gate):  # type: ignore[no-untyped-def]
    (a, c, alpha), (indptr, indices, values) = factors, csr
    flat, size = state.reshape(-1), start.shape[1]
    for part in prange(parts):
        first, last = _share(indptr, part, parts), _share(indptr, part + 1, parts)
        for low in range(first, last, BLOCK):
            high = min(low + BLOCK, last)
            s = sums[low if keep else np.int64(part) * BLOCK :]
            _recur(a, c, alpha, indptr, indices, values, before, state, start, s, low, high)
            _mix(s, mix, shift, state, low, high)
            if gated:
                _activate(flat, gate, mask, low, high, size)


@parallel_kernel
def _backward(factors, csr, before, state, grad, alpha, mix, sums, gate, scale, start, work, out, grads):  # type: ignore[no-untyped-def]
    (a, c, top), (indptr, indices, values) = factors, csr
    parts, size = len(grads), start.shape[1]
    for part in prange(parts):
        first, last = _share(indptr, part, parts), _share(indptr, part + 1, parts)
        back, own = work[np.int64(part) * BLOCK :], grads[part]
        for low in range(first, last, BLOCK):
            high = min(low + BLOCK, last)
            _recur(a, c, top, indptr, indices, values, before, state, grad, back, low, high)
            if len(gate):
                _pass(back.reshape(-1), gate[low * size : high * size], scale)
            _mix(back, mix, own[ZEROS], state, low, high)
            _add_gradients(sums, back, state, start, alpha, out, own, low, high)


@njit(cache=True)
def _share(indptr, part, parts):  # type: ignore[no-untyped-def]
    """Shares start at a whole tile, so that no thread writes another's rows."""
    return len(indptr) - 1 if part == parts else share(indptr, part, parts, ROW_COST) // TALL * TALL


@njit(cache=True)
def _recur(a, c, weight, indptr, indices, values, before, earlier, source, out, low, high):  # type: ignore[no-untyped-def]
    """Rows of a Ã before − c earlier + weight source, into the first rows of out."""
    for j in range(0, out.shape[1], WIDE * LANES):
        valid = out.shape[1] - j
        for i in range(low, high):
            row = simd.zeros(out, WIDE)
            if a:
                row = simd.madd(a, add_row(row, indptr, indices, values, before, i, j), row)
            if c:
                row = simd.madd(-c, simd.load(earlier, (i, j), WIDE, valid), row)
            if weight:
                row = simd.madd(weight, simd.load(source, (i, j), WIDE, valid), row)
            simd.store(out, (i - low, j), row, valid)


@njit(cache=True)
def _mix(rows, mix, shift, out, low, high):  # type: ignore[no-untyped-def]
    """out[low:high] = rows @ mix + shift."""
    for j in range(0, len(mix), WIDE * LANES):
        valid = len(mix) - j
        for i in range(low, high, TALL):
            tile = simd.repeat(simd.load(shift, (j,), WIDE, valid), TALL)
            for h in range(len(mix)):
                weights = simd.load(mix, (h, j), WIDE, valid)
                tile = simd.outer_items(rows, (i - low, h), rows.shape[1], weights, tile)
            simd.store(out, (i, j), tile, valid, TALL)


@njit(cache=True)
def _activate(x, gate, mask, low, high, size):  # type: ignore[no-untyped-def]
    """ReLU and dropout in place. An entry that is exactly 0 passes, so that it gets a gradient."""
    threshold, scale, columns = mask.thresholds[0], mask.scales[0], mask.columns
    for row in range(low, high):
        key = np.int32(mask.keys[0] * mask.rows[row])
        for j in range(np.uint64(size)):
            i = np.uint64(row * size) + j
            value, shut = x[i] * scale, (x[i] < 0) | (np.int32(key * columns[j]) < threshold)
            x[i] = np.float32(0) if shut else value
            if len(gate):
                gate[i] = not shut


@njit(cache=True)
def _pass(x, gate, scale):  # type: ignore[no-untyped-def]
    for i in range(len(gate)):
        value = x[i] * scale
        x[i] = value if gate[i] else np.float32(0)


@njit(cache=True)
def _add_gradients(sums, back, d, start, alpha, grad_start, own, low, high):  # type: ignore[no-untyped-def]
    """With P, the gradient before the ReLU, in `back`: M gets SᵀP, b the sum of P, α ⟨D, H*⟩ and H* αD."""
    size, shift_row, alpha_row = start.shape[1], len(own) + SHIFT, len(own) + ALPHA
    for j in range(0, size, WIDE * LANES):
        valid = size - j
        for h in range(0, size, TALL):
            tile = simd.load(own, (h, j), WIDE, valid, TALL)
            for i in range(low, high):
                p = simd.load(back, (i - low, j), WIDE, valid)
                tile = simd.outer_items(sums, (i, h), 1, p, tile)
            simd.store(own, (h, j), tile, valid, TALL)
        shift, dot = simd.load(own, (shift_row, j), WIDE, valid), simd.load(own, (alpha_row, j), WIDE, valid)
        for i in range(low, high):
            row = simd.load(d, (i, j), WIDE, valid)
            shift = simd.madd(1, simd.load(back, (i - low, j), WIDE, valid), shift)
            dot = simd.madd(row, simd.load(start, (i, j), WIDE, valid), dot)
            total = simd.madd(alpha, row, simd.load(grad_start, (i, j), WIDE, valid))
            simd.store(grad_start, (i, j), total, valid)
        simd.store(own, (shift_row, j), shift, valid)
        simd.store(own, (alpha_row, j), dot, valid)
