"""The offline demo: the nearest-neighbour graph of the handwritten digits that scikit-learn ships."""

from pathlib import Path

import numpy as np

from eigen_storage.datasets.source import Source, labelled_graph
from eigen_storage.records.graph import Graph
from eigen_storage.records.splits import by_share

NEIGHBOURS = 10
BRIGHTEST = 16


def _read(_: Path) -> Graph:
    from scipy.spatial.distance import cdist
    from sklearn.datasets import load_digits

    pixels, labels = load_digits(return_X_y=True)
    # Exact distances and a stable sort break the many ties in the same way on every machine.
    distances = cdist(pixels, pixels, "sqeuclidean")
    np.fill_diagonal(distances, np.inf)
    nearest = np.argsort(distances, axis=1, kind="stable")[:, :NEIGHBOURS]
    edges = np.repeat(np.arange(len(labels)), NEIGHBOURS), nearest.ravel()
    return labelled_graph(edges, pixels / BRIGHTEST, labels, by_share(labels))


SOURCES = {
    "digits": Source(f"Handwritten digits, each joined to its {NEIGHBOURS} nearest (no download)", _read)
}
