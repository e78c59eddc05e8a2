"""Small graphs, stores made by dense LAPACK, and equation 9 written out with dense matrices."""

import numpy as np
import scipy.sparse as sp

from storage.graph import Graph, Splits, undirected
from storage.spectrum import Certificate, End, Spectrum, end_sizes
from storage.store import open_store, write_store

BOUND = 1e-7


def communities(nodes=120, classes=3, features=40, splits=3, seed=0, dense=False, triangles=0, leaves=0):
    """A synthetic graph whose edges and features both say something of the class.

    Separate `triangles` repeat the eigenvalues 1 and 0, and `leaves` on node 0 repeat 1/2.
    """
    rng = np.random.default_rng(seed)
    total = nodes + 3 * triangles + leaves
    labels = rng.permutation(total) % classes
    chance = np.where(labels[:nodes, None] == labels[:nodes], 8, 1) / nodes
    edges = [*zip(*np.nonzero(rng.random(chance.shape) < chance), strict=True)]
    edges += [(i, i + 1) for i in range(nodes - 1)]
    edges += [(nodes + 3 * t + i, nodes + 3 * t + (i + 1) % 3) for t in range(triangles) for i in range(3)]
    edges += [(0, total - 1 - leaf) for leaf in range(leaves)]
    telling = np.arange(features) % classes == labels[:, None]
    if dense:
        x = (rng.normal(size=telling.shape) + 0.5 * telling).astype(np.float32)
    else:
        x = sp.csr_array(rng.random(telling.shape) < np.where(telling, 0.25, 0.05), dtype=np.float32)
    role = np.stack([rng.permutation(total) % 4 for _ in range(splits)])
    adjacency = undirected(total, *np.array(edges, int).reshape(-1, 2).T)
    masks = Splits(role < 2, role == 2, role == 3)
    return Graph(adjacency, "communities", features=x, labels=labels, splits=masks)


def gcn_operator(graph):
    looped = graph.adjacency.toarray() + np.eye(graph.nodes)
    degrees = looped.sum(1)
    return looped / np.sqrt(np.outer(degrees, degrees))


def dense_spectrum(graph, k, scramble=None, dtype=np.float32):
    """With a `scramble` seed, each eigenspace gets a random basis, which flips signs too."""
    values, vectors = np.linalg.eigh(gcn_operator(graph))
    if scramble is not None:
        rng = np.random.default_rng(scramble)
        for space in np.split(np.arange(graph.nodes), np.flatnonzero(np.diff(values) > 1e-10) + 1):
            turn = np.linalg.qr(rng.normal(size=(len(space), len(space)))).Q * rng.choice([-1, 1], len(space))
            vectors[:, space] = vectors[:, space] @ turn

    def end(values, vectors, count):
        following = float(values[count]) if count < graph.nodes else None
        return End(values[:count].copy(), vectors[:, :count].astype(dtype), np.zeros(count), BOUND, following)

    sizes = end_sizes(graph.nodes, k)
    top, bottom = end(values[::-1], vectors[:, ::-1], sizes["top"]), end(values, vectors, sizes["bottom"])
    return Spectrum("gcn", k, 1e-5, top, bottom, Certificate(0.0, 0.0), ("lapack",))


def dense_store(path, graph, k, **options):
    write_store(path, graph, dense_spectrum(graph, k, **options), provenance={}, overwrite=False)
    return open_store(path)


def equation_9(graph, settings, weights):
    """PP-GNN's logits from its weights, by the rules in words and with none of the trainer's code."""
    w = {name: weight.detach().double().cpu().numpy() for name, weight in weights.items()}
    x = graph.features.toarray() if sp.issparse(graph.features) else graph.features
    z0 = (
        np.maximum(x @ w["mlp.first.weight"] + w["mlp.first.bias"], 0) @ w["mlp.second.weight"]
        + w["mlp.second.bias"]
    )
    a, n = gcn_operator(graph), graph.nodes
    z = settings.eta_gpr * sum(g * np.linalg.matrix_power(a, j) @ z0 for j, g in enumerate(w["gamma"]))

    values, vectors = np.linalg.eigh(a)
    spaces = np.split(np.arange(n), np.flatnonzero(np.diff(values) > BOUND) + 1)  # ascending
    if 2 * settings.k >= n:
        top, bottom = [s for s in spaces if s[-1] >= n // 2], [s for s in spaces if s[-1] < n // 2]
    else:
        top, bottom = [s for s in spaces if s[0] >= n - settings.k], [s for s in spaces if s[-1] < settings.k]
    etas = [1 - settings.eta_gpr if eta is None else eta for eta in (settings.eta_low, settings.eta_high)]
    for end, eta, gamma in zip((top[::-1], bottom), etas, w["pieces.gamma"], strict=True):
        gaps = np.cumsum([0, *map(len, end)])
        even = [i * gaps[-1] / settings.bins for i in range(1, settings.bins)]
        edges = [min(gaps, key=lambda gap, edge=edge: abs(gap - edge)) for edge in even]
        for space, start in zip(end, gaps, strict=False):
            u = vectors[:, space]
            h = np.polynomial.polynomial.polyval(values[space], gamma[sum(e <= start for e in edges)])
            z = z + eta * u @ np.diag(h) @ u.T @ z0
    return z
