"""What a model takes in: the store's node features, or eigenvectors where it has none.

Stored eigenvectors will not do as they are. Within an eigenspace the solver's basis follows the order of the
nodes, and so does its choice of vectors from one that the cut splits. A file that is sorted by class would
give its labels away. So only whole eigenspaces are used, each in a basis drawn uniformly at random.
"""

import math
from itertools import pairwise

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from eigen_storage.store import Store
from eigen_trainer.data.bands import bands

MOST_VECTORS = 256
"""Per end. Unlike U, features are copied into memory. A fit's k has no say, so that all fits share them."""
SEED = 2_654_435_761
"""Of the bases, and so part of every checkpoint. Synthetic labels are unlikely to be drawn with it too."""

type FeatureMatrix = np.ndarray | sp.csr_array


def has_features(store: Store) -> bool:
    x = store.graph.features
    return x is not None and x.shape[1] > 0


def node_features(store: Store) -> FeatureMatrix:
    """(n, features) float32."""
    return stored_features(store) if has_features(store) else _in_random_bases(store)


def stored_features(store: Store) -> FeatureMatrix:
    """What `node_features` are made from, which unlike them is the same to the last bit on every machine."""
    if has_features(store):
        assert store.graph.features is not None
        return store.graph.features
    return _leading_vectors(store)


def filled(x: FeatureMatrix) -> float:
    """The share of non-zeros."""
    return (x.count_nonzero() if isinstance(x, sp.csr_array) else np.count_nonzero(x)) / math.prod(x.shape)


def column_checksums(x: FeatureMatrix) -> list[int]:
    """A number for each column, by which it is recognised in another matrix, dense or sparse."""
    weights = np.random.RandomState(SEED).randint(2**64, size=x.shape[0], dtype=np.uint64)
    x = x.astype(np.float32, copy=False)
    if isinstance(x, sp.csr_array):
        sums = weights @ sp.csr_array((x.data.view(np.uint32), x.indices, x.indptr), x.shape)
    else:
        sums = np.einsum("i,ij->j", weights, x.view(np.uint32))
    return (sums >> 32).tolist()


def _leading_vectors(store: Store) -> np.ndarray:
    """Scaled to a mean square of 1, whatever the graph's size."""
    x = np.hstack([end.vectors[:, :MOST_VECTORS] for end in store.spectrum.ends.values()], dtype=np.float32)
    x *= math.sqrt(len(x))
    return x


def _in_random_bases(store: Store) -> np.ndarray:
    """The components' vectors, then the other whole eigenspaces of each end."""
    u, k = _leading_vectors(store), min(store.spectrum.k, MOST_VECTORS)
    whole = bands(store.spectrum, k, min(k, len(store.spectrum.top.values)))
    spaces = [band.columns[first:last] for band in whole for first, last in pairwise(band.gaps)]
    components, ones = _component_vectors(store)
    if len(whole[0]) and len(spaces[0]) <= ones:  # otherwise it holds values that only round to 1
        del spaces[0]
    width = min(components.shape[1], MOST_VECTORS)
    # NumPy promises that RandomState's numbers never change. Eigenspaces are orthogonal, so they may share
    # the noise and still get independent bases.
    noise = np.random.RandomState(SEED).standard_normal((max([width, *map(len, spaces)]), len(u))).T
    parts = (_drawn(u[:, space], noise[:, : len(space)]) for space in spaces)
    return np.hstack([_drawn(components, noise[:, :width]), *parts])


def _component_vectors(store: Store) -> tuple[sp.csr_array, int]:
    """√degree on each component, scaled as the other vectors are; and how often the eigenvalue 1 repeats.

    This closed form serves even where the cut splits that eigenspace. Isolated nodes share one vector, since
    nothing tells them apart.
    """
    graph, operator = store.graph, store.spectrum.operator
    count, labels = connected_components(graph.adjacency, connection="strong")
    isolated = np.diff(graph.adjacency.indptr) == 0
    _, labels = np.unique(np.where(isolated, -1, labels), return_inverse=True)
    degrees = np.where(isolated, 1, graph.degrees(operator))
    entries = np.sqrt(degrees / np.bincount(labels, degrees)[labels] * graph.nodes)
    vectors = sp.csr_array((entries, (np.arange(graph.nodes), labels)))
    return vectors, count - (operator == "sym") * int(isolated.sum())


def _drawn(basis: FeatureMatrix, noise: np.ndarray) -> np.ndarray:
    """Gaussian columns, projected onto the span of an orthogonal basis and put through Gram-Schmidt.

    The result depends on the span alone, and its distribution is the same for every order of the rows.
    """
    q, r = np.linalg.qr(basis.T @ noise)
    return (basis @ (q * np.copysign(1, r.diagonal()))).astype(np.float32)
