"""Sets in the .npz layout of gnn-benchmark (Shchur et al., 2018)."""

from functools import partial
from pathlib import Path

import numpy as np

from eigen_storage.datasets.source import Source, files_at, github, labelled_graph, stored_csr
from eigen_storage.records.graph import Graph
from eigen_storage.records.splits import per_class

AMAZON = github("shchur/gnn-benchmark", "1e72912a0810cdf27ae54fd589a3b43358a2b161") + "/data/npz"
GRAPH2GAUSS = github("abojchevski/graph2gauss", "240248289d38c22ba28ea8e56b7d6873e291499b") + "/data"


def _read(file: str, folder: Path) -> Graph:
    with np.load(folder / file) as raw:
        adjacency, words, labels = stored_csr(raw, "adj_"), stored_csr(raw, "attr_"), raw["labels"]
    # A word is present or not, whatever its weight. So it is for Shchur et al., and for SuperGAT, from which
    # the PP-GNN paper takes these sets.
    features = words.astype(np.float32).toarray()
    features[features > 0] = 1
    return labelled_graph(np.stack(adjacency.tocoo().coords), features, labels, per_class(labels))


def _source(description: str, folder: str, url: str, file: str) -> Source:
    return Source(description, partial(_read, file), folder, files_at(url, file))


def _amazon(name: str) -> Source:
    file = f"amazon_electronics_{name.lower()}.npz"
    return _source(f"Amazon products bought together ({name})", f"Amazon/{name}/raw", AMAZON, file)


SOURCES = {
    "computers": _amazon("Computers"),
    "photo": _amazon("Photo"),
    "cora-full": _source("The whole Cora citation graph", "CitationFull/cora/raw", GRAPH2GAUSS, "cora.npz"),
}
