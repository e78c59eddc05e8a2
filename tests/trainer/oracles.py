"""Small graphs, stores made by dense LAPACK, and what PP-GNN should make of them."""

import numpy as np
import scipy.sparse as sp

from eigen_storage.records.graph import Graph, Splits, undirected
from eigen_storage.records.spectrum import Certificate, End, Spectrum, end_sizes
from eigen_storage.store import open_store, write_store
from tests.trainer.equations import BOUND, expected_logits, gcn_operator, normalised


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


def renumbered(graph, order):
    """The graph whose node i is node order[i] of this one."""
    place, edges, splits = np.argsort(order), graph.adjacency.tocoo(), graph.splits
    return Graph(
        undirected(graph.nodes, place[edges.row], place[edges.col], edges.data),
        features=graph.features[order],
        labels=graph.labels[order],
        splits=Splits(splits.train[:, order], splits.val[:, order], splits.test[:, order]),
    )


def dense_spectrum(graph, k, scramble=None, dtype=np.float32, operator="gcn"):
    """With a `scramble` seed, each eigenspace gets a random basis, which flips signs too."""
    matrix = gcn_operator(graph) if operator == "gcn" else normalised(graph.adjacency.toarray())
    values, vectors = np.linalg.eigh(matrix)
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
    return Spectrum(operator, k, 1e-5, top, bottom, Certificate(0.0, 0.0), ("lapack",))


def dense_store(path, graph, k, **options):
    write_store(path, graph, dense_spectrum(graph, k, **options), provenance={}, overwrite=False)
    return open_store(path)


def equation_9(graph, settings, weights):
    return expected_logits("ppgnn", graph, settings, weights)
