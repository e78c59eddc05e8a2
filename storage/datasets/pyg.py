"""Data sets that a PyTorch Geometric class parses. Folders and URLs are those of the classes."""

import io
import tempfile
import warnings
from collections.abc import Callable, Mapping
from contextlib import redirect_stderr
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from storage.datasets.integrity import is_whole
from storage.datasets.source import Source, labelled_graph
from storage.graph import Graph, Splits
from storage.libraries import pyg
from storage.splits import by_share, per_class

GEOM_GCN = "https://raw.githubusercontent.com/graphdml-uiuc-jlu/geom-gcn/master"
GEOM_GCN_2020 = GEOM_GCN.replace("master", "f1fc0d14b3b019c562737240d06ec83b07d16a8f")
PLANETOID = "https://github.com/kimiyoung/planetoid/raw/master/data"
AMAZON = "https://github.com/shchur/gnn-benchmark/raw/master/data/npz"
WIKI_CS = "https://github.com/pmernyei/wiki-cs-dataset/raw/master/dataset"
CITATION_FULL = "https://github.com/abojchevski/graph2gauss/raw/master/data"
LINKX = "https://github.com/CUAI/Non-Homophily-Large-Scale/raw/master/data"
HETEROPHILOUS = "https://github.com/yandex-research/heterophilous-graphs/raw/main/data"
GOOGLE_DRIVE = "https://drive.usercontent.google.com/download?id={}&confirm=t"
FLICKR_IDS = {
    "adj_full.npz": "1crmsTbd1-2sEXsGwa2IKnIB7Zd3TmUsy",
    "feats.npy": "1join-XdvX3anJU_MLVtick7MgeAQiWIZ",
    "class_map.json": "1uxIkbtg5drHTsKt-PAsZZ4_yJmgFmle9",
    "role.json": "1htXCtuktuCW8TR8KiKfrFDAxUgekQoV7",
}


@dataclass(frozen=True)
class Parser:
    """Runs a PyG class on a link to the raw files, so that its pickles go to a scratch folder."""

    dataset: str
    raw_dir: str
    """Where the class looks for the files under its root."""
    files: tuple[str, ...]
    options: Mapping[str, Any] = field(default_factory=dict)
    draw_splits: Callable[[np.ndarray], Splits] = per_class
    """Used if the class has no splits."""

    def __call__(self, folder: Path) -> Graph:
        # PyG would drop the last line of a cut-off text file, and download a missing file by itself.
        if not all(is_whole(folder / name) for name in self.files):
            raise ValueError("a file is incomplete")
        with tempfile.TemporaryDirectory() as root, warnings.catch_warnings(action="ignore"):
            link = Path(root, self.raw_dir)
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(folder.resolve())
            with redirect_stderr(io.StringIO()):  # "Processing..."
                data = getattr(pyg().datasets, self.dataset)(root, **self.options)[0]
        labels = data.y.numpy()
        splits = _published_splits(data) if "train_mask" in data else self.draw_splits(labels)
        return labelled_graph(data.edge_index.numpy(), data.x.numpy(), labels, splits)


def _published_splits(data: Any) -> Splits:
    """PyG's masks are (n, splits), or (n,) for a part that all splits share."""
    masks = (np.atleast_2d(data[f"{part}_mask"].numpy().T) for part in ("train", "val", "test"))
    return Splits(*np.broadcast_arrays(*masks))


def _source(
    description: str,
    dataset: str,
    raw_dir: str,
    files: Mapping[str, str],
    draw_splits: Callable[[np.ndarray], Splits] = per_class,
    **options: Any,
) -> Source:
    parser = Parser(dataset, raw_dir, tuple(files), options, draw_splits)
    return Source(description, parser, f"{dataset}/{raw_dir}", files)


def _at(url: str, *names: str) -> dict[str, str]:
    return {name: f"{url}/{name}" for name in names}


def _geom_gcn_splits(name: str, url: str = GEOM_GCN) -> dict[str, str]:
    return _at(f"{url}/splits", *(f"{name}_split_0.6_0.2_{i}.npz" for i in range(10)))


def _geom_gcn(name: str, url: str = GEOM_GCN) -> dict[str, str]:
    graph = _at(f"{url}/new_data/{name}", "out1_node_feature_label.txt", "out1_graph_edges.txt")
    return graph | _geom_gcn_splits(name, url)


def _webkb(name: str, edges: int, url: str = GEOM_GCN) -> Source:
    description = f"Web pages of a computer science department ({name.title()}, WebKB)"
    return replace(_source(description, "WebKB", f"{name}/raw", _geom_gcn(name, url), name=name), edges=edges)


def _wikipedia(name: str, edges: int) -> Source:
    description, files = f"Wikipedia pages about {name}s", _geom_gcn(name, GEOM_GCN_2020)
    return replace(
        _source(description, "WikipediaNetwork", f"{name}/geom_gcn/raw", files, name=name), edges=edges
    )


def _planetoid(name: str, subject: str) -> Source:
    parts = ("x", "tx", "allx", "y", "ty", "ally", "graph", "test.index")
    files = _at(PLANETOID, *(f"ind.{name.lower()}.{part}" for part in parts)) | _geom_gcn_splits(name.lower())
    description = f"Citations between papers on {subject}"
    return _source(description, "Planetoid", f"{name}/geom-gcn/raw", files, name=name, split="geom-gcn")


def _amazon(name: str) -> Source:
    files = _at(AMAZON, f"amazon_electronics_{name.lower()}.npz")
    return _source(f"Amazon products bought together ({name})", "Amazon", f"{name}/raw", files, name=name)


def _facebook(name: str, *split_files: str) -> Source:
    files = {"data.mat": f"{LINKX}/facebook100/{name}.mat"} | _at(f"{LINKX}/splits", *split_files)
    description = f"Facebook friendships at one university ({name}, Facebook100)"
    like_penn94 = partial(by_share, train=0.5, val=0.25, count=5)
    return _source(description, "LINKXDataset", f"{name.lower()}/raw", files, like_penn94, name=name)


def _heterophilous(name: str, description: str) -> Source:
    files = _at(HETEROPHILOUS, f"{name}.npz")
    source = _source(description, "HeterophilousGraphDataset", f"{name}/raw", files, name=name)
    return replace(source, metric="roc_auc")


SOURCES = {
    "texas": _webkb("texas", 279),
    "wisconsin": _webkb("wisconsin", 450),
    "cornell": _webkb("cornell", 277),
    "cornell-pre2022": replace(
        _webkb("cornell", 277, GEOM_GCN_2020),
        description="Cornell before its correction in July 2022",
        folder="WebKB-pre2022/cornell/raw",
    ),
    "chameleon": _wikipedia("chameleon", 31_371),
    "squirrel": _wikipedia("squirrel", 198_353),
    "actor": replace(
        _source("Actors named on one Wikipedia page", "Actor", "raw", _geom_gcn("film")), edges=26_659
    ),
    "cora": _planetoid("Cora", "machine learning"),
    "citeseer": _planetoid("CiteSeer", "computer science"),
    "pubmed": _planetoid("PubMed", "diabetes"),
    "computers": _amazon("Computers"),
    "photo": _amazon("Photo"),
    "wiki-cs": _source("Wikipedia pages on computer science", "WikiCS", "raw", _at(WIKI_CS, "data.json")),
    "cora-full": _source(
        "The whole Cora citation graph",
        "CitationFull",
        "cora/raw",
        _at(CITATION_FULL, "cora.npz"),
        name="cora",
    ),
    "flickr": _source(
        "Flickr images with shared properties",
        "Flickr",
        "raw",
        {name: GOOGLE_DRIVE.format(key) for name, key in FLICKR_IDS.items()},
    ),
    "penn94": _facebook("Penn94", "fb100-Penn94-splits.npy"),
    "cornell5": _facebook("Cornell5"),
    "minesweeper": _heterophilous("minesweeper", "A synthetic 100 x 100 Minesweeper grid"),
    "tolokers": _heterophilous("tolokers", "Crowd workers who shared a task"),
}
