"""Twin nodes, which have the same neighbours, and the smaller problem that merging them leaves.

A vector that sums to zero over one class of twins and vanishes elsewhere is an eigenvector, with the value
Ãᵢᵢ - Ãᵢⱼ. All other eigenvectors are constant on each class. Twins cause most of the repeated values of real
graphs, so this removes what Krylov methods find hardest.
"""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp


@dataclass(frozen=True, eq=False)
class Twins:
    """The closed-form pairs: s - 1 for each class of s nodes, the rows of a Helmert matrix."""

    values: np.ndarray
    members: np.ndarray
    """The nodes, sorted by class."""
    spans: np.ndarray
    """(pairs, 2): a vector is equal on members[first:last], and balances that on members[last]."""

    def entries(self, indices: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The non-zero entries of some vectors: each one's place in `indices`, its node and its value."""
        first, last = self.spans[indices].T
        owners = np.repeat(np.arange(len(indices)), last - first + 1)
        steps, j = np.arange(len(owners)) - np.searchsorted(owners, owners), (last - first)[owners]
        return owners, self.members[first[owners] + steps], np.where(steps < j, 1, -j) / np.sqrt(j * (j + 1))


def twin_classes(adjacency: sp.csr_array) -> np.ndarray:
    """A class number for each node. Twins have equal rows in A (if apart) or in A + I (if adjacent)."""
    n = adjacency.shape[0]
    # Equal rows give bitwise equal products with two random vectors, and other rows all but never do.
    # If they did, the certificate would refuse the result.
    marks = np.random.default_rng(0).random((n, 2))

    def first_equal_row(matrix: sp.csr_array) -> np.ndarray:
        keys = (matrix @ marks).view(np.complex128).ravel()
        _, first, group = np.unique(keys, return_index=True, return_inverse=True)
        return first[group]

    apart = np.where(np.diff(adjacency.indptr) > 0, first_equal_row(adjacency), np.arange(n))
    adjacent = first_equal_row(adjacency + sp.eye_array(n, format="csr"))
    # No node has twins of both kinds.
    return np.unique(np.minimum(apart, adjacent), return_inverse=True)[1]


def twin_pairs(operator: sp.csr_array, classes: np.ndarray) -> Twins:
    members = np.argsort(classes, kind="stable")
    firsts = np.searchsorted(classes[members], classes[members])
    lasts = np.flatnonzero(firsts != np.arange(len(members)))
    i, j = members[firsts[lasts]], members[lasts]
    values = np.clip(operator[j, j] - operator[j, i], -1, 1) if len(lasts) else np.empty(0)
    return Twins(values, members, np.column_stack([firsts[lasts], lasts]))


def merged(operator: sp.csr_array, classes: np.ndarray) -> sp.csr_array:
    """SᵀÃS, where column c of S is the unit vector that is constant on class c."""
    _, representatives, sizes = np.unique(classes, return_index=True, return_counts=True)
    rows = operator[representatives]
    matrix = sp.csr_array(
        (rows.data, classes.astype(rows.indices.dtype)[rows.indices], rows.indptr), shape=(len(sizes),) * 2
    )
    matrix.sum_duplicates()
    if len(sizes) < len(classes):
        matrix.data *= np.repeat(np.sqrt(sizes), np.diff(matrix.indptr))
        matrix.data /= np.sqrt(sizes)[matrix.indices]
    return matrix
