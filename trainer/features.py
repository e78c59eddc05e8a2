"""What a model takes in: the store's node features, or its eigenvectors where it has none."""

import math
from typing import TypeAlias

import numpy as np
import scipy.sparse as sp

from storage.store import Store

MOST_VECTORS = 256
"""Per end. Unlike U, features are copied into memory. A fit's k has no say, so that all fits share them."""
FEWEST_WORDS = 100

Matrix: TypeAlias = np.ndarray | sp.csr_array


def has_features(store: Store) -> bool:
    x = store.graph.features
    return x is not None and x.shape[1] > 0


def node_features(store: Store) -> Matrix:
    """(n, features) float32. Eigenvectors are scaled to a mean square of 1, whatever the graph's size."""
    if has_features(store):
        assert store.graph.features is not None
        return store.graph.features
    x = np.hstack([end.vectors[:, :MOST_VECTORS] for end in store.spectrum.ends.values()], dtype=np.float32)
    x *= math.sqrt(len(x))
    return x


def filled(x: Matrix) -> float:
    """The share of non-zeros."""
    return (x.count_nonzero() if isinstance(x, sp.csr_array) else np.count_nonzero(x)) / math.prod(x.shape)


def normalized(x: Matrix, how: str) -> Matrix:
    """With `auto`, the columns' units have no say. In a wide matrix that is mostly zeros, such as a bag of
    words, each row then gets a length of 1. Any other is standardised, to rows of that length on average."""
    if how != "auto":
        return unit_rows(x, 1) if how == "rows" else x
    if x.shape[1] >= FEWEST_WORDS and filled(x) < 0.5:
        x = sp.csr_array(x)
        return unit_rows(x @ sp.diags_array(_inverse(abs(x).max(axis=0).toarray())), 2)
    x = x.toarray() if isinstance(x, sp.csr_array) else x
    x = x * _inverse(abs(x).max(axis=0))
    x -= x.mean(axis=0)
    x *= _inverse(x.std(axis=0).round(14) * math.sqrt(x.shape[1]))  # a constant column stays 0
    return x


def unit_rows(x: Matrix, p: int) -> Matrix:
    """Each row divided by its p-norm, in float64. A row of zeros stays as it is."""
    x = x.astype(float)
    return sp.diags_array(_inverse((abs(x) ** p).sum(axis=1) ** (1 / p))).tocsr() @ x


def _inverse(sizes: np.ndarray) -> np.ndarray:
    return 1 / np.where(sizes > 0, sizes.astype(float), 1)
