"""Wiki-CS: one JSON file, with twenty splits that share their test nodes."""

import json
from pathlib import Path

import numpy as np

from eigen_storage.datasets.source import Source, files_at, github, labelled_graph
from eigen_storage.records.graph import Graph, Splits

URL = github("pmernyei/wiki-cs-dataset", "f5207315d649377f936edb66d7d93f5342f01d81") + "/dataset"


def _read(folder: Path) -> Graph:
    raw = json.loads((folder / "data.json").read_bytes())
    edges = np.array([(node, other) for node, others in enumerate(raw["links"]) for other in others])
    splits = Splits(*np.broadcast_arrays(raw["train_masks"], raw["val_masks"], raw["test_mask"]))
    return labelled_graph(edges.T, np.array(raw["features"]), np.array(raw["labels"]), splits)


SOURCES = {
    "wiki-cs": Source("Wikipedia pages on computer science", _read, "WikiCS/raw", files_at(URL, "data.json"))
}
