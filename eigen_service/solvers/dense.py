"""Whole spectra from LAPACK, for many components of one size at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from eigen_service.runtime.cores import parallel_blas

if TYPE_CHECKING:  # it needs Numba, which a tiny graph does without
    from eigen_service.reduction.components import Reduction

BATCH_ENTRIES = 2**23
WORKSPACE = 5 * 8
"""Bytes per entry: the matrix, its vectors, and what `syevd` and NumPy hold meanwhile."""


@dataclass(frozen=True, eq=False)
class Exact:
    """Eigenpairs of components of one size. Values from the middle of the spectrum come without vectors."""

    values: np.ndarray
    starts: np.ndarray
    """Each pair's first row in the reduced matrix."""
    slots: np.ndarray
    """Each pair's row in `vectors`."""
    vectors: np.ndarray


def kept_bytes(sizes: np.ndarray, k: int) -> int:
    """At most what the results for components of these sizes hold."""
    return 8 * int(sizes @ np.minimum(sizes, 3 * k))


def leading_pair(reduction: Reduction, component: int) -> Exact:
    """The one pair of a large component that is known in closed form."""
    span = reduction.span(component, component + 1)
    return Exact(np.ones(1), np.array([span.start]), np.zeros(1, int), reduction.leading[None, span])


def solve(reduction: Reduction, first: int, k: int) -> Iterator[Exact]:
    """All values of the components from `first` on, and every vector that an end of `k` pairs may take."""
    descending_sizes = -reduction.sizes
    while first < len(descending_sizes):
        size = -int(descending_sizes[first])
        same_size = int(np.searchsorted(descending_sizes, -size, side="right"))
        last = min(same_size, first + max(BATCH_ENTRIES // size**2, 1))
        yield _solve_batch(reduction, reduction.span(first, last), size, k)
        first = last


def eigh_with_leading(
    matrices: np.ndarray, leading: np.ndarray, squared_length: float = 1
) -> tuple[np.ndarray, np.ndarray]:
    """`eigh` for components whose last vectors are known in closed form. It overwrites `matrices`."""
    # Lifting that pair clear of the rest keeps it apart from values that round to 1.
    matrices += leading[..., :, None] * leading[..., None, :] / squared_length
    values, vectors = np.linalg.eigh(matrices)
    values[..., -1] = np.rint(values[..., -1] - 1)  # 1, or 0 for an isolated node under `sym`
    return values, vectors


def _solve_batch(reduction: Reduction, span: slice, size: int, k: int) -> Exact:
    entries = reduction.block(span).tocoo()
    leading = reduction.leading[span].reshape(-1, size)
    matrices = np.zeros((len(leading), size, size))
    matrices[entries.row // size, entries.row % size, entries.col % size] = entries.data
    with parallel_blas(size):
        values, vectors = eigh_with_leading(matrices, leading)
    values = values.ravel().clip(-1, 1)

    # The bottom end skips what the top has taken, so it can reach 2k deep.
    order = np.argsort(-values, kind="stable")
    kept = np.union1d(order[:k], order[-2 * k :])
    slots = np.full(len(values), len(kept))
    slots[kept] = np.arange(len(kept))
    starts = span.start + np.arange(len(values)) // size * size
    return Exact(values, starts, slots, vectors[kept // size, :, kept % size])
