"""Flickr, in the layout of GraphSAINT."""

import json
from pathlib import Path

import numpy as np

from eigen_storage.datasets.source import Source, arrays_in, labelled_graph, splits_in
from eigen_storage.records.graph import Graph

GOOGLE_DRIVE = "https://drive.usercontent.google.com/download?id={}&confirm=t"
FILES = {
    "adj_full.npz": GOOGLE_DRIVE.format("1crmsTbd1-2sEXsGwa2IKnIB7Zd3TmUsy"),
    "feats.npy": GOOGLE_DRIVE.format("1join-XdvX3anJU_MLVtick7MgeAQiWIZ"),
    "class_map.json": GOOGLE_DRIVE.format("1uxIkbtg5drHTsKt-PAsZZ4_yJmgFmle9"),
    "role.json": GOOGLE_DRIVE.format("1htXCtuktuCW8TR8KiKfrFDAxUgekQoV7"),
}


def _read(folder: Path) -> Graph:
    adjacency, features = (arrays_in(folder / file)[""] for file in ("adj_full.npz", "feats.npy"))
    classes = json.loads((folder / "class_map.json").read_bytes())
    labels = np.full(len(features), -1)
    labels[list(map(int, classes))] = list(classes.values())
    return labelled_graph(adjacency.coords, features, labels, splits_in(folder, ["role.json"], len(labels)))


SOURCES = {"flickr": Source("Flickr images with shared properties", _read, "Flickr/raw", FILES)}
