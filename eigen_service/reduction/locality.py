"""A node order in which neighbours lie close together, so that sparse products run from the caches.

Breadth-first orders cannot give that on small-world graphs, where one level holds most of the nodes.
Nested communities can. They come from the moves of the Louvain method (Blondel et al. 2008), with one sweep
for each level: the order affects speed only, so rough communities are enough.
"""

import numpy as np
import scipy.sparse as sp
from numba import njit

CACHED_ROWS = 8192
"""A panel of so many rows stays in the second-level cache, in any order."""
LEVELS = 4
WINDOW = 1024


def renumbered(matrix: sp.csr_array, order: np.ndarray) -> sp.csr_array:
    """matrix[order][:, order], without SciPy's second copy."""
    rows = matrix[order]
    columns = np.argsort(order).astype(rows.indices.dtype)[rows.indices]
    return sp.csr_array((rows.data, columns, rows.indptr), shape=matrix.shape)


def nearby_order(matrix: sp.csr_array) -> np.ndarray:
    """By community; and within a window by degree, so that the processor can predict each row's length."""
    order = _by_community(matrix)
    return order[np.lexsort((np.diff(matrix.indptr)[order], np.arange(len(order)) // WINDOW))]


def _by_community(matrix: sp.csr_array) -> np.ndarray:
    n = matrix.shape[0]
    order, labels = np.arange(n), np.arange(n, dtype=np.uint32)
    if n <= 2 * CACHED_ROWS:
        return order
    starts, columns = matrix.indptr.astype(np.uint64), matrix.indices.astype(np.uint32)
    for _ in range(LEVELS):
        _move(starts, columns, order, np.flatnonzero(np.diff(labels[order], prepend=-1, append=-1)), labels)
        order = order[np.argsort(labels[order], kind="stable")]
    return order


@njit(nogil=True, cache=True)
def _move(
    starts: np.ndarray, columns: np.ndarray, order: np.ndarray, bounds: np.ndarray, labels: np.ndarray
) -> None:
    """Give each group order[bounds[g]:bounds[g + 1]] in turn the label that raises modularity most."""
    n = len(labels)
    volumes, links, seen = np.zeros(n), np.zeros(n + 1, np.uint32), np.empty(n + 2, np.uint32)
    for i in range(n):
        volumes[labels[i]] += starts[i + 1] - starts[i]
    for g in range(len(bounds) - 1):
        members = order[bounds[g] : bounds[g + 1]]
        own, volume, count = labels[members[0]], 0.0, 0
        for i in members:
            labels[i] = n  # links within the group count for no label
            volume += starts[i + 1] - starts[i]
        for i in members:
            for e in range(starts[i], starts[i + 1]):
                label = seen[count] = labels[columns[e]]
                count += links[label] == 0
                links[label] += 1
        volumes[own] -= volume
        share = volume / max(len(columns), 1)
        best, most = own, links[own] - share * volumes[own]
        for label in seen[:count]:
            if label < n and links[label] - share * volumes[label] > most:
                best, most = label, links[label] - share * volumes[label]
            links[label] = 0
        volumes[best] += volume
        for i in members:
            labels[i] = best
