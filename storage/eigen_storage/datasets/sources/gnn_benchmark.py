"""Sets in the .npz layout of gnn-benchmark (Shchur et al., 2018)."""

from functools import partial
from pathlib import Path

import numpy as np

from eigen_storage.datasets.source import Source, arrays_in, files_at, github, labelled_graph
from eigen_storage.records.graph import Graph
from eigen_storage.records.splits import per_class

AMAZON = github("shchur/gnn-benchmark", "1e72912a0810cdf27ae54fd589a3b43358a2b161") + "/data/npz"
GRAPH2GAUSS = github("abojchevski/graph2gauss", "240248289d38c22ba28ea8e56b7d6873e291499b") + "/data"


def _read(file: str, folder: Path) -> Graph:
    raw = arrays_in(folder / file)
    # A word is present or not, whatever its weight. So it is for Shchur et al., and for SuperGAT, from which
    # the PP-GNN paper takes these sets.
    features = raw["attr"].astype(np.float32).toarray()
    features[features > 0] = 1
    return labelled_graph(raw["adj"].coords, features, raw["labels"], per_class(raw["labels"]))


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
