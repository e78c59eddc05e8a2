"""Flickr, in the layout of GraphSAINT."""

import json
from pathlib import Path

import numpy as np

from eigen_storage.datasets.source import Source, labelled_graph, listed_splits, stored_csr
from eigen_storage.records.graph import Graph

GOOGLE_DRIVE = "https://drive.usercontent.google.com/download?id={}&confirm=t"
FILES = {
    "adj_full.npz": GOOGLE_DRIVE.format("1crmsTbd1-2sEXsGwa2IKnIB7Zd3TmUsy"),
    "feats.npy": GOOGLE_DRIVE.format("1join-XdvX3anJU_MLVtick7MgeAQiWIZ"),
    "class_map.json": GOOGLE_DRIVE.format("1uxIkbtg5drHTsKt-PAsZZ4_yJmgFmle9"),
    "role.json": GOOGLE_DRIVE.format("1htXCtuktuCW8TR8KiKfrFDAxUgekQoV7"),
}


def _read(folder: Path) -> Graph:
    with np.load(folder / "adj_full.npz") as raw:
        edges = np.stack(stored_csr(raw).tocoo().coords)
    features = np.load(folder / "feats.npy")
    classes, roles = (json.loads((folder / file).read_bytes()) for file in ("class_map.json", "role.json"))
    labels = np.full(len(features), -1)
    labels[list(map(int, classes))] = list(classes.values())
    splits = listed_splits(len(labels), [(roles["tr"], roles["va"], roles["te"])])
    return labelled_graph(edges, features, labels, splits)


SOURCES = {"flickr": Source("Flickr images with shared properties", _read, "Flickr/raw", FILES)}
