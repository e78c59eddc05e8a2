"""The graph record, and the operators defined on it."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import scipy.sparse as sp

from eigen_storage.errors import InputError
from eigen_storage.records.adjacency import simplify

Operator = Literal["gcn", "sym", "laplacian"]
PIECE = 2**20
"""Entries that are scaled at a time, to spare a temporary array as large as the matrix."""


@dataclass(frozen=True, eq=False)
class Splits:
    """Boolean masks of shape (splits, n). They do not overlap, and hold labelled nodes only."""

    train: np.ndarray
    val: np.ndarray
    test: np.ndarray

    def __len__(self) -> int:
        return len(self.train)


@dataclass(frozen=True, eq=False)
class Graph:
    """An undirected graph with what is known about its nodes."""

    adjacency: sp.csr_array
    """(n, n) float64 weights as `undirected` returns them: symmetric, sorted, with an empty diagonal."""
    name: str = "graph"
    ids: np.ndarray | None = None
    """(n,) whole numbers or text. None stands for 0 … n-1."""
    features: np.ndarray | sp.csr_array | None = None
    """(n, features) float32."""
    labels: np.ndarray | None = None
    """(n,) int64 classes from 0, and -1 for an unlabelled node."""
    splits: Splits | None = None
    metric: Literal["accuracy", "roc_auc"] = "accuracy"
    """How the literature scores this data set."""
    class_names: np.ndarray | None = None
    """(classes,) text: each class's label as the user wrote it. None stands for 0 … classes-1."""
    notes: tuple[str, ...] = ()
    """What was done to the user's files, as short phrases such as "14 self-loops dropped"."""
    feature_names: tuple[str, ...] = ()
    """Their columns' headers, if they came from a node table."""

    def __post_init__(self) -> None:
        if self.nodes == 0:
            raise InputError(f"{self.name} has no nodes.")
        if self.features is not None and (at := _first_non_finite(self.features)):
            node = at[0] if self.ids is None else self.ids[at[0]]
            raise InputError(
                f"{self.name} has NaN or infinite features, first at node {node}, column {at[1]}. "
                "Fill them in or drop the column."
            )

    @property
    def nodes(self) -> int:
        return self.adjacency.shape[0]

    @property
    def edges(self) -> int:
        return self.adjacency.nnz // 2

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the node count, edges and weights: all that the spectrum depends on."""
        digest = hashlib.sha256()
        a = self.adjacency
        for part, dtype in ((a.indptr, "<i8"), (a.indices, "<i8"), (a.data, "<f8")):
            digest.update(np.ascontiguousarray(part, dtype).data)
        return digest.hexdigest()

    @property
    def classes(self) -> int:
        return 0 if self.labels is None else int(self.labels.max()) + 1

    def degrees(self, operator: Operator) -> np.ndarray:
        """The diagonal of D: row sums of A + I for `gcn`, and of A for the others."""
        return self.adjacency.sum(axis=1) + (operator == "gcn")

    def operator(self, operator: Operator) -> sp.csr_array:
        """D^-1/2 (A + I) D^-1/2 for `gcn`; the same without I for `sym`, where isolated nodes get 0; and
        D - A for `laplacian`."""
        degrees = self.degrees(operator)
        if operator == "laplacian":
            return sp.diags_array(degrees, format="csr") - self.adjacency
        scale = np.divide(2.0**-32, np.sqrt(degrees), out=np.zeros(self.nodes), where=degrees > 0)
        matrix = self.adjacency
        if operator == "gcn":
            matrix = matrix + sp.eye_array(self.nodes, format="csr")
        # The two scales are multiplied first, so that the result is symmetric to the last bit.
        # Until the end they are kept small, or their product would overflow where weights are near 1e-308.
        data = np.repeat(scale, np.diff(matrix.indptr))
        for start in range(0, len(data), PIECE):
            data[start : start + PIECE] *= scale[matrix.indices[start : start + PIECE]]
        data *= matrix.data
        data *= 2.0**64
        return sp.csr_array((data, matrix.indices, matrix.indptr), shape=matrix.shape)


def undirected(
    nodes: int,
    source: np.ndarray,
    target: np.ndarray,
    weights: np.ndarray | None = None,
    ids: np.ndarray | None = None,
) -> sp.csr_array:
    """The adjacency matrix of edges between nodes 0 … nodes-1.

    An edge in either direction, any number of times, is one edge. Self-loops are dropped.
    `ids` name the nodes in errors.
    """
    return simplify(nodes, source, target, weights, ids=ids).adjacency


def _first_non_finite(matrix: np.ndarray | sp.csr_array) -> tuple[int, int] | None:
    if np.isfinite(matrix if isinstance(matrix, np.ndarray) else matrix.data).all():
        return None
    entries = sp.coo_array(matrix)
    at = np.argmin(np.isfinite(entries.data))
    return int(entries.row[at]), int(entries.col[at])
