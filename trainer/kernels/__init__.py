"""Compiled CPU kernels for the three things an epoch spends its time on: U, sparse products and dropout.

They serve float32 on the CPU. Everything else takes the same steps in plain torch, as a GPU does.
"""

import math

import numba
import numpy as np
import torch

# torch has loaded its OpenMP by now, so the kernels can run on its threads and not on a rival pool.
numba.config.THREADING_LAYER_PRIORITY = ["omp", "tbb", "workqueue"]


def serves(tensor: torch.Tensor) -> bool:
    return tensor.is_cpu and tensor.dtype == torch.float32


def empty(*shape: int) -> torch.Tensor:
    """malloc maps blocks of 32 MB and more afresh each time. NumPy asks for huge pages for them, which
    makes that cheap; torch would pay a fault for every 4 kB."""
    if (size := math.prod(shape)) < 2**23:
        return torch.empty(shape)
    block = np.empty(size + 16, np.float32)
    start = -block.ctypes.data % 64 // 4  # of a cache line
    return torch.from_numpy(block[start : start + size].reshape(shape))


def use_threads(count: int) -> None:
    """Give torch and the kernels the same number of threads, for the calling thread's work."""
    numba.set_num_threads(min(count, numba.config.NUMBA_NUM_THREADS))
    torch.set_num_threads(count)
