"""What a named data set is made from, and the steps that all of its loaders share."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np
import scipy.sparse as sp

from eigen_storage.records.graph import Graph, Splits, undirected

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


def arrays_in(path: Path) -> dict[str, Any]:
    from eigen_storage.readers.arrays import read_arrays

    return read_arrays(path)


def splits_in(folder: Path, files: Iterable[str], nodes: int) -> Splits:
    from eigen_storage.readers.nodes.splits import read_split_file

    return Splits(*np.hstack([read_split_file(folder / file, np.arange(nodes)) for file in files]))


def listed_splits(nodes: int, splits: Sequence[Sequence[Any]]) -> Splits:
    """Masks from each split's lists of training, validation and test nodes."""
    masks = np.zeros((3, len(splits), nodes), bool)
    for i, parts in enumerate(splits):
        for mask, members in zip(masks, parts, strict=True):
            mask[i, members] = True
    return Splits(*masks)


def labelled_graph(edges: Any, features: np.ndarray, labels: np.ndarray, splits: Splits) -> Graph:
    """`edges` are sources and targets. Masks are of any type, and unlabelled nodes are taken out of them."""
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
