"""Facebook100 networks as LINKX (Lim et al., 2021) uses them: gender is the label, the rest one-hot."""

from functools import partial
from pathlib import Path

import numpy as np

from eigen_storage.datasets.source import Source, arrays_in, files_at, github, labelled_graph, listed_splits
from eigen_storage.records.graph import Graph
from eigen_storage.records.splits import by_share

URL = github("CUAI/Non-Homophily-Large-Scale", "82f8f05c5c3ec16bd5b505cc7ad62ab5e09051e6") + "/data"
GENDER = 1


def _read(split_file: str | None, folder: Path) -> Graph:
    from eigen_storage.datasets.pickles import unpickle

    raw = arrays_in(folder / "data.mat")
    columns = list(raw["local_info"].astype(np.int64).T)
    labels = columns.pop(GENDER) - 1  # 0 stands for unknown
    features = np.hstack([column[:, None] == np.unique(column) for column in columns])
    if split_file:
        lists = [(split["train"], split["valid"], split["test"]) for split in unpickle(folder / split_file)]
        splits = listed_splits(len(labels), lists)
    else:
        splits = by_share(labels, train=0.5, val=0.25, count=5)  # as Penn94's are
    return labelled_graph(raw["A"].coords, features, labels, splits)


def _source(name: str, split_file: str | None = None) -> Source:
    files = {"data.mat": f"{URL}/facebook100/{name}.mat"}
    if split_file:
        files |= files_at(f"{URL}/splits", split_file)
    description = f"Facebook friendships at one university ({name}, Facebook100)"
    return Source(description, partial(_read, split_file), f"LINKXDataset/{name.lower()}/raw", files)


SOURCES = {"penn94": _source("Penn94", "fb100-Penn94-splits.npy"), "cornell5": _source("Cornell5")}
