"""What a named data set is made from, and the steps that all of its loaders share."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import numpy as np
import scipy.sparse as sp

from storage.graph import Graph, Splits, undirected

# Bags of words fall well below this share of non-zeros, and embeddings well above.
SPARSE_BELOW = 0.25


@dataclass(frozen=True)
class Source:
    description: str
    read: Callable[[Path], Graph]
    """Takes the folder of raw files, and writes nothing in it."""
    folder: str = ""
    """Where the raw files are under a data root."""
    files: Mapping[str, str] = field(default_factory=dict)
    """Each raw file's path in `folder`, and the URL that it comes from."""
    zip_folder: str | None = None
    """If set, each URL is a zip archive that has the files in this folder."""
    edges: int | None = None
    """The published edge count, where a shortened edge file would otherwise go unnoticed."""
    memory: int = 0
    """Bytes that loading needs at the least, for a set that many machines cannot hold."""
    metric: Literal["accuracy", "roc_auc"] = "accuracy"


def labelled_graph(edges: np.ndarray, features: np.ndarray, labels: np.ndarray, splits: Splits) -> Graph:
    """A graph from (2, edges) node offsets and masks of any type, with unlabelled nodes out of the splits."""
    nodes = len(labels)
    if len(features) != nodes:
        raise ValueError(f"{len(features):,} rows of features do not match {nodes:,} labels")
    features = features.astype(np.float32, copy=False)
    sparse = np.count_nonzero(features) < SPARSE_BELOW * features.size
    return Graph(
        undirected(nodes, *edges),
        features=sp.csr_array(features) if sparse else features,
        labels=labels.astype(np.int64),
        splits=Splits(
            *(mask.astype(bool) & (labels >= 0) for mask in (splits.train, splits.val, splits.test))
        ),
    )
