"""What a named data set is made from, and the steps that all of its loaders share."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np
import scipy.sparse as sp

from eigen_storage.records.graph import Graph, Splits, undirected
from eigen_storage.records.packing import CSR_PARTS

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
    limit: int = 10**9
    """Bytes that a download may have, and that a compressed file may expand to."""


def github(repository: str, commit: str) -> str:
    return f"https://raw.githubusercontent.com/{repository}/{commit}"


def files_at(url: str, *names: str) -> dict[str, str]:
    return {name: f"{url}/{name}" for name in names}


def stored_csr(arrays: Mapping[str, np.ndarray], prefix: str = "") -> sp.csr_array:
    """The matrix whose parts are in a .npz file."""
    parts = tuple(arrays[prefix + part] for part in CSR_PARTS)
    return checked(sp.csr_array(parts, tuple(arrays[f"{prefix}shape"])))


def checked(matrix: Any) -> Any:
    """A CSR or CSC matrix whose indices are in range. SciPy's loops would follow any that are not."""
    matrix.check_format(full_check=True)
    return matrix


def listed_splits(nodes: int, splits: Sequence[Sequence[Any]]) -> Splits:
    """Masks from each split's lists of training, validation and test nodes."""
    masks = np.zeros((3, len(splits), nodes), bool)
    for i, parts in enumerate(splits):
        for mask, members in zip(masks, parts, strict=True):
            mask[i, members] = True
    return Splits(*masks)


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
