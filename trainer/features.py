"""What a model takes in: the store's node features, or its eigenvectors where it has none."""

import math

import numpy as np
import scipy.sparse as sp

from storage.store import Store

MOST_VECTORS = 256
"""Per end. Unlike U, features are copied into memory. A fit's k has no say, so that all fits share them."""

type Matrix = np.ndarray | sp.csr_array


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
