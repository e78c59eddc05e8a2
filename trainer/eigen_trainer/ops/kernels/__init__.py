"""Compiled CPU kernels for what an epoch spends its time on: U, polynomials in Ã, layers and dropout.

They serve float32 on the CPU. Everything else takes the same steps in plain torch, as a GPU does.
Numba's disk cache does not notice an edit to a file that a kernel calls into: delete `__pycache__` after one.
"""

import ctypes
import math
import platform

import numba
import numpy as np
import torch

# torch has loaded its OpenMP by now, so the kernels can run on its threads and not on a rival pool.
numba.config.THREADING_LAYER_PRIORITY = ["omp", "tbb", "workqueue"]  # type: ignore[attr-defined]


def serves(tensor: torch.Tensor) -> bool:
    """If they do, they are given as many threads as torch has. Numba's first start would give both all."""
    if served := tensor.is_cpu and tensor.dtype == torch.float32:
        count = torch.get_num_threads()
        if numba.get_num_threads() != count or torch.get_num_threads() != count:
            use_threads(count)
    return served


def arrays(*tensors: torch.Tensor) -> list[np.ndarray]:
    """The same memory as a kernel takes it, or a copy where a tensor is not contiguous."""
    return [tensor.contiguous().numpy(force=True) for tensor in tensors]


def empty(*shape: int) -> torch.Tensor:
    """malloc maps blocks of 32 MB and more afresh each time. NumPy asks for huge pages for them, which
    makes that cheap; torch would pay a fault for every 4 kB."""
    if (size := math.prod(shape)) < 2**23:
        return torch.empty(shape)
    block = np.empty(size + 16, np.float32)
    start = -block.ctypes.data % 64 // 4  # of a cache line
    return torch.from_numpy(block[start : start + size].reshape(shape))


def keep_freed_memory() -> None:
    """Each step frees what the next allocates. By default glibc returns it to the system in between."""
    if platform.libc_ver()[0] == "glibc":
        mallopt, trim_threshold, mmap_threshold = ctypes.CDLL(None).mallopt, -1, -3
        mallopt(trim_threshold, 512 << 20)
        mallopt(mmap_threshold, 32 << 20)  # the most that it takes


def use_threads(count: int) -> None:
    """Give torch and the kernels the same number of threads, for the calling thread's work."""
    numba.set_num_threads(min(count, numba.config.NUMBA_NUM_THREADS))  # type: ignore[attr-defined]
    torch.set_num_threads(count)
