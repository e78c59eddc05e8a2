"""What a device must be able to do with stacks."""

from collections.abc import Iterable
from contextlib import AbstractContextManager
from typing import Any, Protocol

import numpy as np
import scipy.sparse as sp
from numpy.typing import DTypeLike

from eigen_service.linalg.layout import Stacked

Array = Any
"""An array on the kernels' device, with NumPy's indexing and arithmetic. How a stack lies in memory there is
the kernels' own affair, so stacks come from `empty` and `load` only."""
ALL = slice(None)


class Kernels(Protocol):
    """A device may lag behind the host. Only the calls that return NumPy arrays wait for it."""

    strip: int
    """The most panels that `recur` takes at once."""

    def running(self) -> AbstractContextManager[object]:
        """The settings under which all other calls are made."""

    def memory(self) -> float:
        """The bytes that the device has free, if it has memory of its own."""

    def empty(self, panels: int, rows: int, dtype: DTypeLike) -> Array: ...

    def random(self, stack: Array, rng: np.random.Generator, gaussian: bool) -> None:
        """Fill a stack with numbers of mean 0 and variance 1. Uniform ones are quicker to draw."""

    def upload(self, array: np.ndarray, lasting: bool = False) -> Array:
        """A `lasting` array never changes, and crosses only once."""

    def download(self, *arrays: Array) -> list[np.ndarray]:
        """All of them, for one wait."""

    def load(self, vectors: Stacked, dtype: DTypeLike | None = None, panels: slice = ALL) -> Array:
        """A stack to read from, wherever the vectors are kept."""

    def collect(self, panels: Iterable[Array], rows: int, columns: int, dtype: np.dtype) -> Stacked:
        """Keep a copy of these panels on the device."""

    def sparse(self, matrix: sp.csr_array, dtype: DTypeLike) -> Any:
        """A matrix that never changes, in the form that `recur` and `moments` take."""

    def packed(self, stack: Array) -> Array:
        """The stack, or a copy if its rows lie too far apart for quick sparse products."""

    def recur(self, matrix: Any, x: Array, y: Array, out: Array, a: float, b: float, c: float) -> None:
        """out = a·Ax + b·x + c·y, on stacks. `out` may be `y`."""

    def moments(self, matrix: Any, stack: Array, values: np.ndarray) -> np.ndarray:
        """xᵀx, xᵀr and rᵀr for each column x and its value λ, with r = Ax - λx. All of it is in float64."""

    def overlap(self, stack: Array, others: Array) -> Array:
        """VᵀW for two stacks, in float64."""

    def combine(self, stack: Array, mix: Array, out: Array, add: bool = False) -> None:
        """out += V·mix; or out = V·mix, where the stacks may share memory. `mix` may be a NumPy array."""

    def take(self, stack: Array, rows: Array, out: Array) -> None:
        """out = stack[:, rows]."""

    def eigh(self, upper: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The ascending values and the vectors of a projected matrix, given its upper triangle."""


def one_column(kernels: Kernels, vector: Array, dtype: DTypeLike) -> Array:
    """The stack of a single vector."""
    stack = kernels.empty(1, len(vector), dtype)
    stack[:] = 0
    stack[0, :, 0] = vector
    return stack
