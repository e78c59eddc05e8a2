"""A step of Adam in one pass, with rates that differ from fit to fit."""

import numpy as np
from numba import prange, uint64
from torch import Tensor

from eigen_trainer.ops.kernels import arrays, parallel_kernel

BETAS = (0.9, 0.999)
BLOCK = 4096


def step(state: tuple[Tensor, ...], rates: Tensor, decays: Tensor, floors: Tensor) -> None:
    """`state` is the weights, their gradients and the two moments, each (S, size). The rest is (S, 1)."""
    _step(*arrays(*state, rates, decays, floors))


@parallel_kernel
def _step(weights, grads, means, squares, rates, decays, floors):  # type: ignore[no-untyped-def]
    (fits, size), first, second = weights.shape, np.float32(1 - BETAS[0]), np.float32(1 - BETAS[1])
    blocks = -(-size // BLOCK)
    for task in prange(fits * blocks):
        s, low = np.int64(task) // blocks, np.int64(task) % blocks * BLOCK
        w, g, m, v = weights[s], grads[s], means[s], squares[s]
        rate, decay, floor = rates[s, 0], decays[s, 0], floors[s, 0]
        for i in range(uint64(low), uint64(min(low + BLOCK, size))):
            grad = g[i] + decay * w[i]
            m[i] = mean = m[i] + first * (grad - m[i])
            v[i] = square = v[i] + second * (grad * grad - v[i])
            w[i] -= rate * np.divide(mean, np.sqrt(square) + floor)
