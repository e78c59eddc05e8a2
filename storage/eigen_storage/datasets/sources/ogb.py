"""The Open Graph Benchmark's single-label graphs with one node type, read from its raw layout.

The `ogb` package is not used: it prompts, reuses broken downloads and caches pickles.
"""

import gzip
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from eigen_storage.datasets.source import Source, labelled_graph, listed_splits
from eigen_storage.records.graph import Graph

URL = "https://snap.stanford.edu/ogb/data/nodeproppred"
CSV_FILES = ("edge.csv.gz", "node-feat.csv.gz", "node-label.csv.gz", "num-edge-list.csv.gz")
BINARY_FILES = ("data.npz", "node-label.npz")
SPLIT_FILES = ("train.csv.gz", "valid.csv.gz", "test.csv.gz")

Raw = tuple[np.ndarray, np.ndarray, np.ndarray]
"""Edges (2, edges), features (n, features) and labels (n,)."""


def _read_csv_layout(raw: Path) -> Raw:
    edges = _matrix(raw / "edge.csv.gz", "int64")
    if len(edges) != (declared := _matrix(raw / "num-edge-list.csv.gz", "int64").item()):
        raise ValueError(f"edge.csv.gz has {len(edges):,} rows, but num-edge-list.csv.gz says {declared:,}")
    labels = _matrix(raw / "node-label.csv.gz", "int64").ravel()
    return edges.T, _matrix(raw / "node-feat.csv.gz", "float32"), labels


def _read_binary_layout(raw: Path) -> Raw:
    with np.load(raw / "data.npz") as data, np.load(raw / "node-label.npz") as labels:
        return data["edge_index"], data["node_feat"], np.nan_to_num(labels["node_label"].ravel(), nan=-1)


def _read(layout: Callable[[Path], Raw], split: str, folder: Path) -> Graph:
    edges, features, labels = layout(folder / "raw")
    parts = [_matrix(folder / "split" / split / name, "int64") for name in SPLIT_FILES]
    return labelled_graph(edges, features, labels, listed_splits(len(labels), [parts]))


def _matrix(path: Path, dtype: str) -> np.ndarray:
    from pyarrow import csv

    with gzip.open(path) as file:
        names = [str(column) for column in range(file.readline().count(b",") + 1)]
    table = csv.read_csv(
        path,
        read_options=csv.ReadOptions(column_names=names),
        convert_options=csv.ConvertOptions(column_types=dict.fromkeys(names, dtype), null_values=[]),
    )
    return np.concatenate([batch.to_tensor().to_numpy() for batch in table.to_batches()])


def _source(description: str, name: str, split: str, binary: bool = False) -> Source:
    archive = f"{name}-bin" if binary else name
    layout, raw = (_read_binary_layout, BINARY_FILES) if binary else (_read_csv_layout, CSV_FILES)
    files = [f"raw/{file}" for file in raw] + [f"split/{split}/{file}" for file in SPLIT_FILES]
    urls = dict.fromkeys(files, f"{URL}/{archive}.zip")
    return Source(description, partial(_read, layout, split), f"ogbn_{name}", urls, zip_folder=archive)


SOURCES = {
    "ogbn-arxiv": _source("Citations between arXiv papers on computer science", "arxiv", "time"),
    "ogbn-products": replace(
        _source("Amazon products bought together", "products", "sales_ranking"),
        limit=10 * 10**9,  # 245 million features as text
    ),
    "ogbn-papers100m": replace(
        _source("Citations between 111 million papers", "papers100M", "time", binary=True),
        memory=111_000_000 * 128 * 4,  # its features alone
        limit=200 * 10**9,  # those, and 26 GB of edges
    ),
}
