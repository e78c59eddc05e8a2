"""A graph as named plain arrays: the form in which it goes to disk."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import scipy.sparse as sp

from eigen_storage.records.graph import Graph, Splits

CSR_PARTS = ("data", "indices", "indptr")
SPLIT_PARTS = ("train", "val", "test")


def describe(graph: Graph) -> dict[str, Any]:
    """The graph's name, counts, metric and notes, for JSON. `unpack` needs them beside the arrays."""
    return {
        "name": graph.name,
        "nodes": int(graph.nodes),
        "edges": int(graph.edges),
        "features": 0 if graph.features is None else int(graph.features.shape[1]),
        "classes": graph.classes,
        "splits": 0 if graph.splits is None else len(graph.splits),
        "metric": graph.metric,
        "notes": list(graph.notes),
    } | ({"feature_names": list(graph.feature_names)} if graph.feature_names else {})


def pack(graph: Graph) -> dict[str, np.ndarray]:
    """The graph's arrays, not copied, under names such as `labels` and `adjacency/indptr`."""
    arrays = {}
    for name in ("adjacency", "ids", "features", "labels", "class_names", "splits"):
        value = getattr(graph, name)
        if isinstance(value, np.ndarray):
            arrays[name] = value
        elif value is not None:
            parts = SPLIT_PARTS if isinstance(value, Splits) else CSR_PARTS
            arrays |= {f"{name}/{part}": getattr(value, part) for part in parts}
    return arrays


def unpack(arrays: Mapping[str, np.ndarray], about: Mapping[str, Any]) -> Graph:
    """The graph that `pack` and `describe` were given."""

    def sparse(name: str, columns: int) -> sp.csr_array:
        return sp.csr_array(tuple(arrays[f"{name}/{part}"] for part in CSR_PARTS), (about["nodes"], columns))

    has_splits = "splits/train" in arrays
    return Graph(
        sparse("adjacency", about["nodes"]),
        name=about["name"],
        ids=arrays.get("ids"),
        features=sparse("features", about["features"])
        if "features/data" in arrays
        else arrays.get("features"),
        labels=arrays.get("labels"),
        splits=Splits(*(arrays[f"splits/{part}"] for part in SPLIT_PARTS)) if has_splits else None,
        metric=about["metric"],
        class_names=arrays.get("class_names"),
        notes=tuple(about.get("notes", ())),
        feature_names=tuple(about.get("feature_names", ())),
    )


def same_content(one: Graph, other: Graph) -> bool:
    """Whether two graphs differ in nothing but their names and notes."""
    ours, theirs = pack(one), pack(other)
    return (
        one.metric == other.metric
        and describe(one)["features"] == describe(other)["features"]  # CSR arrays do not hold the width
        and ours.keys() == theirs.keys()
        and all(np.array_equal(ours[name], theirs[name]) for name in ours)
    )
