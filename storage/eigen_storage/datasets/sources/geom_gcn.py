"""The sets that Geom-GCN (Pei et al., 2020) prepared: two text files, and ten files of splits."""

from functools import partial
from pathlib import Path

import numpy as np

from eigen_storage.datasets.source import Source, files_at, github, labelled_graph, splits_in
from eigen_storage.records.graph import Graph

ORIGINAL = github("graphdml-uiuc-jlu/geom-gcn", "f1fc0d14b3b019c562737240d06ec83b07d16a8f")
CORRECTED = github("bingzhewei/geom-gcn", "1124af17444d7fd09686504ec46caa3f39f4f632")
NODES, EDGES = "out1_node_feature_label.txt", "out1_graph_edges.txt"


def split_files(name: str) -> dict[str, str]:
    return files_at(f"{ORIGINAL}/splits", *(f"{name}_split_0.6_0.2_{i}.npz" for i in range(10)))


def _read(name: str, folder: Path) -> Graph:
    """The reader of users' tables gives the same, but takes six times as long over these lists."""
    rows = [line.split("\t") for line in (folder / NODES).read_text().splitlines()[1:]]
    ids, words, labels = zip(*sorted(rows, key=lambda row: int(row[0])), strict=True)
    if list(map(int, ids)) != list(range(len(ids))):
        raise ValueError(f"{NODES} does not list each node from 0 once")
    features = (
        _one_at_each(words) if name == "film" else np.loadtxt(words, np.float32, delimiter=",", ndmin=2)
    )
    edges = np.loadtxt(folder / EDGES, np.int64, skiprows=1, ndmin=2)
    splits = splits_in(folder, split_files(name), len(ids))
    return labelled_graph(edges.T, features, np.array(labels, np.int64), splits)


def _one_at_each(words: tuple[str, ...]) -> np.ndarray:
    """Actor lists the columns that are 1."""
    columns = [list(map(int, row.split(","))) for row in words]
    features = np.zeros((len(columns), max(map(max, columns)) + 1), np.float32)
    for row, ones in zip(features, columns, strict=True):
        row[ones] = 1
    return features


def _source(description: str, name: str, folder: str, url: str, edges: int) -> Source:
    files = files_at(f"{url}/new_data/{name}", NODES, EDGES) | split_files(name)
    return Source(description, partial(_read, name), folder, files, edges=edges)


def _webkb(name: str, edges: int) -> Source:
    description = f"Web pages of a computer science department ({name.title()}, WebKB)"
    return _source(description, name, f"WebKB/{name}/raw", CORRECTED, edges)


def _wikipedia(name: str, edges: int) -> Source:
    return _source(
        f"Wikipedia pages about {name}s", name, f"WikipediaNetwork/{name}/geom_gcn/raw", ORIGINAL, edges
    )


SOURCES = {
    "texas": _webkb("texas", 279),
    "wisconsin": _webkb("wisconsin", 450),
    "cornell": _webkb("cornell", 277),
    "cornell-pre2022": _source(
        "Cornell before its correction in July 2022", "cornell", "WebKB-pre2022/cornell/raw", ORIGINAL, 277
    ),
    "chameleon": _wikipedia("chameleon", 31_371),
    "squirrel": _wikipedia("squirrel", 198_353),
    "actor": _source("Actors named on one Wikipedia page", "film", "Actor/raw", CORRECTED, 26_659),
}
