"""A step of Adam in one pass, with rates that differ from fit to fit."""

import numpy as np
from numba import prange, uint64

from eigen_trainer.ops.kernels import parallel_kernel

BETAS = (0.9, 0.999)
BLOCK = 4096


@parallel_kernel
def step(grads, weights, means, squares, decays, rates, floors):  # type: ignore[no-untyped-def]
    """The first four are (S, size), and the others (S, 1)."""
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
