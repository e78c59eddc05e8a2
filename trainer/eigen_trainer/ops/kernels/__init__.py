"""Compiled CPU kernels for what an epoch spends its time on: U, polynomials in Ã, layers and dropout.

They serve float32 on the CPU, unless EIGEN_KERNELS is torch. All else takes a card's path, in plain torch.
Numba's disk cache does not notice an edit to a file that a kernel calls into: delete `__pycache__` after one.
"""

import math
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
import torch

from eigen_storage.system import alignment, threads
from eigen_storage.system.machine import torch_kernels


def serves(tensor: torch.Tensor) -> bool:
    return tensor.is_cpu and tensor.dtype == torch.float32 and not torch_kernels()


def thread_count() -> int:
    """The kernels get as many threads as torch has."""
    return threads.usable_threads(torch.get_num_threads())


def parallel_kernel(function: Callable[..., None], signature: Any = None) -> Callable[..., None]:
    kernel = threads.parallel_kernel(function, signature)

    def call(*arguments: Any) -> None:
        if (count := thread_count()) == numba.get_num_threads():  # setting it takes as long as a small kernel
            return kernel(*arguments)
        with threads.numba_threads(count):
            return kernel(*arguments)

    return call


def arrays(*tensors: torch.Tensor) -> tuple[np.ndarray, ...]:
    """The same memory as a kernel takes it, or a copy where a tensor is not contiguous."""
    return tuple((x.detach() if x.requires_grad else x).contiguous().numpy() for x in tensors)


def empty(*shape: int) -> torch.Tensor:
    """malloc maps blocks of 32 MB and more afresh each time. NumPy asks for huge pages for them, which
    makes that cheap; torch would pay a fault for every 4 kB."""
    large = math.prod(shape) >= 2**23
    return torch.from_numpy(alignment.empty(shape, np.float32)) if large else torch.empty(shape)


def keep_freed_memory() -> None:
    """Each step frees what the next allocates. glibc returns that to the system in between, until it has seen
    a larger block freed. So it is shown one, which touches no memory and none of malloc's settings."""
    np.empty(31 << 20, np.uint8)
