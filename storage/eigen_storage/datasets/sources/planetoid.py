"""Cora, Citeseer and Pubmed, from the pickles of Planetoid (Yang et al., 2016), with Geom-GCN's splits."""

from functools import partial
from pathlib import Path

import numpy as np
import scipy.sparse as sp

from eigen_storage.datasets.source import Source, files_at, github, labelled_graph, splits_in
from eigen_storage.datasets.sources.geom_gcn import split_files
from eigen_storage.records.graph import Graph

URL = github("kimiyoung/planetoid", "af6abf468a772cc055bec88c52e4d6f51b7c37e3") + "/data"
PARTS = ("x", "tx", "allx", "y", "ty", "ally", "graph", "test.index")


def _read(name: str, folder: Path) -> Graph:
    from eigen_storage.datasets.pickles import unpickle

    test = np.loadtxt(folder / f"ind.{name}.test.index", np.int64, ndmin=1)

    def by_node(kind: str) -> np.ndarray:
        """One file has the first nodes' rows, and another the test nodes'. 15 of Citeseer's have none."""
        first, last = (sp.coo_array(unpickle(folder / f"ind.{name}.{part}{kind}")) for part in ("all", "t"))
        rows = np.zeros((test.max() + 1, first.shape[1]), np.float32)
        rows[: first.shape[0]], rows[test] = first.toarray(), last.toarray()
        return rows

    neighbours = unpickle(folder / f"ind.{name}.graph")
    edges = np.array([(node, other) for node, others in neighbours.items() for other in others])
    labels = by_node("y").argmax(axis=1)
    return labelled_graph(edges.T, by_node("x"), labels, splits_in(folder, split_files(name), len(labels)))


def _source(title: str, subject: str) -> Source:
    name = title.lower()
    files = files_at(URL, *(f"ind.{name}.{part}" for part in PARTS)) | split_files(name)
    description = f"Citations between papers on {subject}"
    return Source(description, partial(_read, name), f"Planetoid/{title}/geom-gcn/raw", files)


SOURCES = {
    "cora": _source("Cora", "machine learning"),
    "citeseer": _source("CiteSeer", "computer science"),
    "pubmed": _source("PubMed", "diabetes"),
}
