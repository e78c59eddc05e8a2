"""Dropout and a linear layer, perhaps ReLU and dropout, perhaps a second layer: a stack in one pass each way.

A block of rows goes through all of that while it is in the first-level cache. Sparse features lose their
dropped entries before they are multiplied.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numba import njit, prange
from torch import Tensor

from eigen_storage.system.simd import LANES
from eigen_trainer.ops.kernels import arrays, empty, parallel_kernel
from eigen_trainer.ops.kernels.blocks import (
    BLOCK,
    Recycler,
    add_outer,
    add_rows,
    gather,
    inner,
    multiply,
    padded,
    parts_of_each,
    scatter,
    total,
)
from eigen_trainer.ops.kernels.csr import share
from eigen_trainer.ops.kernels.masking import Noise, drop_rows, kept_entries

Input = Tensor | tuple[np.ndarray, ...]
"""Dense, for all the fits or for each, or in CSR."""
_NOTHING = np.zeros((1, 0, 0), np.float32)


class Network(NamedTuple):
    masks: list[Noise]
    """Of the input, and of the first layer's output if that has a ReLU."""
    relu: bool
    """Whether dense input passes through one."""
    sizes: list[int] | None
    """Each fit's hidden width. The rest of its weights are zeros."""
    learning: bool
    memory: Recycler


def forward(network: Network, x: Input, weights: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    """From (W₁, b₁) and perhaps (W₂, b₂): the output, and what `backward` will need of the ReLU's."""
    fits, deep = len(network.masks[0].keys), len(weights) > 2
    nodes = x.shape[-2] if isinstance(x, Tensor) else len(x[0]) - 1
    layers = [_stack(padded(each), fits) for each in weights] + [_NOTHING] * (4 - len(weights))
    hidden = network.memory.empty(fits, nodes * (deep and network.learning), layers[0].shape[2])
    out = empty(*weights[0].shape[:-2], nodes, weights[-1].shape[-1])
    common = _common(network, x, weights[0].shape[-1])
    _forward(
        parts_of_each(fits),
        *common,
        network.masks[-1],
        tuple(layers),
        hidden.numpy(),
        _stack(out.numpy(), fits),
    )
    return out, hidden if deep or len(network.masks) == 1 else out


def backward(
    network: Network, x: Input, weights: Sequence[Tensor], hidden: Tensor, grad: Tensor
) -> tuple[Tensor | None, ...]:
    """The gradients of x, if it wants one, and of the weights."""
    fits, (inputs, outputs), deep = len(network.masks[0].keys), weights[0].shape[-2:], len(weights) > 2
    parts, size, classes = parts_of_each(fits), outputs + -outputs % LANES, grad.shape[-1] * deep
    if not isinstance(x, Tensor):  # a task's own sums pay only while it has several entries for each row
        parts = max(1, min(parts, len(x[2]) // (8 * inputs)))
    wanted = isinstance(x, Tensor) and x.requires_grad
    grad_x = empty(*grad.shape[:-1], inputs) if wanted else None
    w1 = _stack(padded(weights[0].mT), fits) if wanted else _NOTHING
    w2 = _stack(padded(weights[2].mT), fits) if deep else _NOTHING
    shapes = [(inputs, size), (1, size), (classes, size), (1, classes)]
    sums = tuple(empty(fits * parts, *shape).numpy() for shape in shapes)
    # What was dropped of the hidden layer is 0, so its mask need not be worked out again.
    second = Noise.open(fits, *network.masks[-1][3:])._replace(scales=network.masks[-1].scales)
    signals = tuple(_NOTHING if t is None else _stack(arrays(t)[0], fits) for t in (hidden, grad, grad_x))
    _backward(parts, *_common(network, x, outputs), second, (w1, w2), signals, sums)
    found = [each[..., :outputs] for each in sums[:2]] + [sums[2][..., :outputs].mT, sums[3]]
    totals = (total(each, parts).reshape(weight.shape) for each, weight in zip(found, weights, strict=False))
    return grad_x, *map(torch.from_numpy, totals)


def _stack(x: np.ndarray, fits: int) -> np.ndarray:
    """With three axes, of which a bias has a row for the second."""
    return x.reshape(fits, x.size // (fits * x.shape[-1] or 1), x.shape[-1])


def _common(network: Network, x: Input, size: int) -> tuple:
    """What both kernels start with. Of the sparse and the dense features, one is empty."""
    masks, activated = network.masks[0], len(network.masks) > 1
    sizes = np.array(network.sizes or [size] * len(masks.keys))
    if not isinstance(x, Tensor):
        return sizes, *x, _NOTHING, (False, activated), masks
    none, dense = np.zeros(0, np.int32), _stack(arrays(x)[0], x.shape[:-2].numel())
    return sizes, none, none, np.zeros(0, np.float32), dense, (network.relu, activated), masks


@parallel_kernel
def _forward(parts, sizes, indptr, indices, values, dense, relus, first, second, layers, hidden, out):  # type: ignore[no-untyped-def]
    (relu, activated), (w1, b1, w2, b2) = relus, layers
    direct = not w2.size and out.shape[2] == w1.shape[2]
    for task in prange(len(out) * parts):
        s, part = divmod(np.int64(task), parts)
        x, size, two = dense[s % len(dense)], sizes[s], s % len(w2)
        width = size + -size % LANES
        begin, end, room = _task(indptr, indices, out.shape[1], part, parts)
        inputs, own, logits = _scratch(x.shape[1]), _scratch(w1.shape[2]), _scratch(w2.shape[2])
        for low in range(begin, end, BLOCK):
            high = min(low + BLOCK, end)
            h = out[s, low:high] if direct else hidden[s, low:high] if hidden.size else own[: high - low]
            if len(indptr):
                rows = kept_entries(first, s, (indptr[low : high + 1], indices, values), room)
                gather(width, rows, w1[s], b1[s], h)
            else:
                drop_rows(x.shape[1], first, s, low, x[low:], x[low:], relu, inputs[: high - low])
                multiply(width, inputs, w1[s], b1[s], h)
            if activated:
                drop_rows(min(width, len(second.columns)), second, s, low, h, h, activated, h)
            if w2.size:
                multiply(w2.shape[2], h, w2[two, :size], b2[two], logits[: high - low])
            if not direct:
                _copy(out.shape[2], logits if w2.size else h, out[s, low:high])


@parallel_kernel
def _backward(parts, sizes, indptr, indices, values, dense, relus, first, second, layers, signals, sums):  # type: ignore[no-untyped-def]
    """The layers' weights come transposed, and so does the sum for W₂."""
    (w1, w2), (hidden, grad, grad_x), (sum_w1, sum_b1, sum_w2, sum_b2) = layers, signals, sums
    relu, activated = relus
    for each in prange(len(grad) * parts):
        task = np.int64(each)
        s, part = divmod(task, parts)
        x, width = dense[s % len(dense)], sizes[s] + -sizes[s] % LANES
        begin, end, room = _task(indptr, indices, grad.shape[1], part, parts)
        inputs, own = _scratch(max(x.shape[1], w1.shape[2])), _scratch(sum_w1.shape[2])
        zeros = _scratch(max(width, w1.shape[2]))[:1]
        _clear(task, (sum_w1, sum_b1, sum_w2, sum_b2))
        for low in range(begin, end, BLOCK):
            high = min(low + BLOCK, end)
            g, back, block = grad[s, low:high], own[: high - low], inputs[: high - low]
            h, live = hidden[s, low:high], min(width, len(second.columns))
            if w2.size:
                add_outer(width, g, h, sum_w2[task])
                _add_each(g, sum_b2[task, 0])
                multiply(width, g, w2[s], zeros, back)
            if activated:
                drop_rows(live, second, s, low, back if w2.size else g, h, activated, back)
            else:
                _copy(g.shape[1], g, back)
            add_rows(width, back, sum_b1[task])
            if len(indptr):
                rows = kept_entries(first, s, (indptr[low : high + 1], indices, values), room)
                scatter(width, rows, back, sum_w1[task])
                continue
            drop_rows(x.shape[1], first, s, low, x[low:], x[low:], relu, block)
            add_outer(width, block, back, sum_w1[task])
            if grad_x.size:
                multiply(w1.shape[2], back, w1[s, : sizes[s]], zeros, block)
                drop_rows(x.shape[1], first, s, low, block, x[low:], relu, grad_x[s, low:high])


@njit
def _task(indptr, indices, nodes, part, parts):  # type: ignore[no-untyped-def]
    """Its first and its last row, and room for the entries of any of its blocks."""
    begin, end, most = nodes * part // parts, nodes * (part + 1) // parts, 0
    if len(indptr):
        begin, end = share(indptr, part, parts), share(indptr, part + 1, parts)
        for low in range(begin, end, BLOCK):
            most = max(most, indptr[min(low + BLOCK, end)] - indptr[low])
    starts, places = np.empty(BLOCK + 1, indptr.dtype), np.empty(most, indices.dtype)
    return begin, end, (starts, places, np.empty(most, np.float32), np.empty(most, np.uint8))


@njit
def _scratch(width):  # type: ignore[no-untyped-def]
    return np.zeros((BLOCK, width), np.float32)


@inner
def _clear(task, sums):  # type: ignore[no-untyped-def]
    for each in sums:
        own = each[task]
        for i in range(own.size):
            own.flat[i] = 0


@inner
def _copy(width, rows, out):  # type: ignore[no-untyped-def]
    for i in range(len(out)):
        for j in range(width):
            out[i, j] = rows[i, j]


@inner
def _add_each(rows, out):  # type: ignore[no-untyped-def]
    """`add_rows` for rows that are not padded."""
    for j in range(len(out)):
        total = np.float32(0)
        for i in range(len(rows)):
            total += rows[i, j]
        out[j] += total
