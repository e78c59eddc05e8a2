"""How vectors lie in memory.

A *panel* is a C-contiguous (n, WIDTH) array: one float32 row is one cache line, so a sparse product
uses every byte it fetches. A *stack* is a (panels, n, WIDTH) array, padded with columns of zeros.
A card's kernels index their stacks alike, but lay them out in another way.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np
from numpy.typing import DTypeLike

from eigen_service.runtime.cores import claim_pages
from eigen_storage.records.spectrum import Vectors
from eigen_storage.system.alignment import empty

WIDTH = 16
"""That of `simd.ROW`, whose import would load Numba."""


def panels_for(columns: int) -> int:
    return -(-columns // WIDTH)


def stack_of(columns: np.ndarray, dtype: DTypeLike) -> np.ndarray:
    """The columns of an (n, k) matrix as a stack."""
    n, k = columns.shape
    stack = empty((panels_for(k), n, WIDTH), dtype)
    stack[k // WIDTH :] = 0
    for panel, first in zip(stack, range(0, k, WIDTH), strict=True):
        panel[:, : k - first] = columns[:, first : first + WIDTH]
    return stack


def collect(panels: Iterable[np.ndarray], rows: int, columns: int, dtype: np.dtype) -> Stacked:
    """A copy of these panels in memory."""
    stack = empty((panels_for(columns), rows, WIDTH), dtype)
    claim_pages(stack)
    for place, panel in zip(stack, panels, strict=True):
        place[:] = panel
    return Stacked(stack, columns)


@dataclass(frozen=True, eq=False)
class Stacked:
    """The first `columns` vectors of a stack, in memory or in a `.npy` file, read as an (n, k) matrix.

    A file is mapped anew for each use, so it counts against a memory limit only while it is being read,
    and only its name travels between processes.
    """

    source: np.ndarray | Path
    columns: int
    on_card: ClassVar[bool] = False

    def open(self, dtype: DTypeLike | None = None) -> np.ndarray:
        """The stack itself, or a copy if another precision is asked for."""
        # Copy-on-write, because Numba would compile every kernel again for read-only arrays.
        stack = np.load(self.source, mmap_mode="c") if isinstance(self.source, Path) else self.source
        return np.asarray(stack, dtype)

    @property
    def shape(self) -> tuple[int, int]:
        return self.open().shape[1], self.columns

    @property
    def dtype(self) -> np.dtype:
        return self.open().dtype

    @property
    def file(self) -> str | None:
        """The name of a file that holds them."""
        return self.source.name if isinstance(self.source, Path) else None

    def on_host(self) -> Vectors:
        """The vectors as a job hands them over."""
        return self

    def __getitem__(self, tile: tuple[slice, slice]) -> np.ndarray:
        start, stop, _ = tile[1].indices(self.columns)
        part = self.open()[start // WIDTH : panels_for(stop), tile[0]]
        columns = part.transpose(1, 0, 2).reshape(part.shape[1], len(part) * WIDTH)
        return columns[:, start % WIDTH :][:, : max(stop - start, 0)]
