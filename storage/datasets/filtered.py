"""Chameleon and Squirrel without duplicated nodes (Platonov et al., 2023). PyG has no class for them."""

from pathlib import Path

import numpy as np

from storage.datasets.pyg import HETEROPHILOUS
from storage.datasets.source import Source, labelled_graph
from storage.graph import Graph, Splits


def _source(name: str) -> Source:
    file = f"{name}_filtered.npz"

    def read(folder: Path) -> Graph:
        with np.load(folder / file) as raw:
            splits = Splits(raw["train_masks"], raw["val_masks"], raw["test_masks"])
            return labelled_graph(raw["edges"].T, raw["node_features"], raw["node_labels"], splits)

    return Source(
        f"{name.title()} without duplicated nodes", read, "filtered", {file: f"{HETEROPHILOUS}/{file}"}
    )


SOURCES = {f"{name}-filtered": _source(name) for name in ("chameleon", "squirrel")}
