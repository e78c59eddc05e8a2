"""Awkward graphs, and dense LAPACK as the oracle for any spectrum."""

from functools import lru_cache

import numpy as np
import scipy.sparse as sp
from scipy.spatial import KDTree

from eigen_storage.records.graph import Graph, undirected


def from_edges(nodes, edges, weights=None):
    edges = np.array(edges, int).reshape(-1, 2)
    return Graph(undirected(nodes, edges[:, 0], edges[:, 1], weights))


def from_matrix(matrix):
    entries = sp.coo_array(matrix)
    return Graph(undirected(matrix.shape[0], entries.row, entries.col, entries.data))


def path(n):
    return from_edges(n, [(i, i + 1) for i in range(n - 1)])


def cycle(n):
    return from_edges(n, [(i, (i + 1) % n) for i in range(n)])


def star(n):
    return from_edges(n, [(0, i) for i in range(1, n)])


def complete(n):
    return from_matrix(np.ones((n, n)))


def product(a, b):
    return from_matrix(sp.kronsum(a.adjacency, b.adjacency, format="csr"))


def grid(n):
    return product(path(n), path(n))


def hypercube(dimension):
    """Few distinct values with binomial multiplicities, and no twins."""
    return from_edges(
        2**dimension, [(i, i ^ 1 << bit) for i in range(2**dimension) for bit in range(dimension)]
    )


def rook(n):
    """Three distinct values and no twins: a Krylov space runs out at once, and the two ends can meet."""
    return product(complete(n), complete(n))


def union(*graphs):
    return from_matrix(sp.block_diag([graph.adjacency for graph in graphs], format="csr"))


def random_graph(n, seed, degree=4, weighted=False):
    """Connected: a random tree with further random edges."""
    rng = np.random.default_rng(seed)
    tree = np.column_stack([np.arange(1, n), rng.integers(np.arange(1, n))])
    graph = from_edges(n, np.vstack([tree, rng.integers(n, size=(n * (degree - 2) // 2, 2))]))
    upper = sp.triu(graph.adjacency).tocoo()
    return from_edges(n, np.column_stack(upper.coords), rng.lognormal(0, 2, upper.nnz)) if weighted else graph


def with_repeats(graph, motif, copies):
    """Copies of a motif, all hung from node 0. Each motif value repeats copies - 1 times, without twins."""
    whole = union(graph, *[motif] * copies).adjacency.tolil()
    whole[0, graph.nodes + motif.nodes * np.arange(copies)] = 1
    return from_matrix(whole)


def barely_joined(clusters, size, weight):
    """Eigenvalues that round to 1."""
    whole = union(*(random_graph(size, seed) for seed in range(clusters))).adjacency.tolil()
    firsts = size * np.arange(clusters)
    whole[firsts[:-1], firsts[1:]] = weight
    return from_matrix(whole)


def gaussian_neighbours(n, width):
    """Random points with a narrow kernel: hundreds of eigenvalues within 1e-9 of 1, and no gap after them."""
    points = np.random.default_rng(0).standard_normal((n, 2))
    distances, neighbours = KDTree(points).query(points, range(2, 10))
    entries = np.exp(-((distances.ravel() / width) ** 2)), (np.repeat(np.arange(n), 8), neighbours.ravel())
    weights = sp.csr_array(entries, shape=(n, n))
    return from_matrix(weights.maximum(weights.T))


def dense_operator(graph, operator):
    a = graph.adjacency.toarray() + (operator == "gcn") * np.eye(graph.nodes)
    degrees = a.sum(axis=1)
    if operator == "laplacian":
        return np.diag(degrees) - a
    scale = np.where(degrees > 0, degrees, np.inf) ** -0.5
    return scale[:, None] * a * scale


@lru_cache(maxsize=64)
def dense_values(graph, operator):
    return np.linalg.eigvalsh(dense_operator(graph, operator))


def assert_right(graph, spectrum, values=None):
    """Every promise of a spectrum, against ascending `values` or dense LAPACK."""
    n, k = graph.nodes, spectrum.k
    values = dense_values(graph, spectrum.operator) if values is None else np.array(values, float)
    matrix = graph.operator(spectrum.operator)
    sizes = (k, k) if 2 * k <= n else (n - n // 2, n // 2)
    sizes = sizes if len(spectrum.sides) == 2 else (min(k, n),) * 2
    scale = (matrix.diagonal().max() or 1) if spectrum.operator == "laplacian" else 1
    for side, size, expected in zip(("top", "bottom"), sizes, (values[::-1], values), strict=True):
        end = getattr(spectrum, side)
        if side not in spectrum.sides:
            assert end.vectors.shape == (n, 0)
            continue
        vectors = end.vectors[:, :].astype(float)
        assert vectors.shape == (n, size)
        np.testing.assert_allclose(end.values, expected[:size], rtol=0, atol=end.bound)
        assert (np.diff(end.values) * np.sign(expected[0] - expected[-1]) <= 1e-15 * scale).all()
        if size < n:
            assert abs(end.next_value - expected[size]) <= end.bound
        else:
            assert end.next_value is None

        distances = np.abs(expected[size:] - expected[0])
        width = distances[distances > 1e-9 * scale].min(initial=np.inf)
        assert end.bound <= 1.02 * max(min(spectrum.tol, max(1e-3 * width, 1e-9 * scale)), 1e-12 * scale)
        residuals = scale * np.linalg.norm((matrix @ vectors - vectors * end.values) / scale, axis=0)
        np.testing.assert_allclose(end.residuals, residuals, rtol=1e-3, atol=1e-13 * scale)
        assert (residuals <= end.bound).all()

    both = np.hstack([spectrum.top.vectors[:, :], spectrum.bottom.vectors[:, :]]).astype(float)
    assert np.abs(both.T @ both - np.eye(both.shape[1])).max() <= 1e-5
