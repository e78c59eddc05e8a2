"""PyTorch Geometric's class for each data set that has one: an independent reader of the same raw files."""

import shutil
from pathlib import Path

import numpy as np
import scipy.sparse as sp

from eigen_storage.datasets.registry import SOURCES
from eigen_storage.system.libraries import pyg
from tests.storage.examples import dense

OPTIONS = {
    **{name: {"name": name} for name in ("texas", "wisconsin", "cornell", "chameleon", "squirrel")},
    **{name: {"name": name} for name in ("minesweeper", "tolokers", "penn94", "cornell5")},
    **{name.lower(): {"name": name, "split": "geom-gcn"} for name in ("Cora", "CiteSeer", "PubMed")},
    **{name.lower(): {"name": name} for name in ("Computers", "Photo")},
    "cora-full": {"name": "cora"},
    "wiki-cs": {"is_undirected": True},
    "actor": {},
    "flickr": {},
}


def class_of(name):
    """A set's folder starts with the name of its class."""
    return getattr(pyg().datasets, Path(SOURCES[name].folder).parts[0])


def open_with_pyg(name, root):
    return class_of(name)(str(root / class_of(name).__name__), **OPTIONS[name])


def assert_pyg_agrees(graph, root, scratch):
    folder = SOURCES[graph.name].folder
    shutil.copytree(root / folder, scratch / folder, copy_function=shutil.copyfile)
    (scratch / folder).chmod(0o700)
    data = open_with_pyg(graph.name, scratch)[0]
    edges = data.edge_index.numpy()
    edges = edges[:, edges[0] != edges[1]]
    listed = sp.csr_array((np.ones(edges.shape[1]), tuple(edges)), graph.adjacency.shape)
    assert (graph.adjacency != (listed + listed.T).sign()).nnz == 0
    assert np.array_equal(dense(graph.features), data.x.numpy())
    assert np.array_equal(graph.labels, data.y.numpy())
    if "train_mask" in data:
        for part, masks in vars(graph.splits).items():
            assert (masks == data[f"{part}_mask"].numpy().T).all()
