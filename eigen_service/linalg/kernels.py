"""What a device must be able to do with panels."""

from typing import Any, Protocol

import numpy as np
import scipy.sparse as sp
from numpy.typing import DTypeLike

Array = Any
"""A panel or a stack on the kernels' device. Small matrices are always NumPy arrays in float64."""


class Kernels(Protocol):
    def memory(self) -> float:
        """The bytes that the device has of its own."""

    def empty(self, shape: tuple[int, ...], dtype: DTypeLike) -> Array: ...

    def upload(self, array: np.ndarray) -> Array: ...

    def download(self, array: Array) -> np.ndarray: ...

    def sparse(self, matrix: sp.csr_array, dtype: DTypeLike) -> Any:
        """The matrix in the form that `recur` takes."""

    def recur(self, matrix: Any, x: Array, y: Array, out: Array, a: float, b: float, c: float) -> None:
        """out = a·Ax + b·x + c·y, on panels. `out` may be `y`."""

    def overlap(self, stack: Array, others: Array) -> np.ndarray:
        """VᵀW, for two stacks."""

    def combine(self, stack: Array, mix: np.ndarray, out: Array, add: bool = False) -> None:
        """out = V·mix, or out += V·mix, on stacks that may share memory."""


def kernels_for(device: str) -> Kernels:
    if device == "cpu":
        from eigen_service.linalg.cpu import CpuKernels

        return CpuKernels()
    from eigen_service.linalg.gpu import TorchKernels

    return TorchKernels(device)
