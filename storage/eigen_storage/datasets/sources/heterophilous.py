"""The sets of Platonov et al. (2023), each one .npz file."""

from functools import partial
from pathlib import Path

from eigen_storage.datasets.source import Source, arrays_in, files_at, github, labelled_graph
from eigen_storage.records.graph import Graph, Splits

URL = github("yandex-research/heterophilous-graphs", "a431395582e929d88271309716bea4fe24ce6318") + "/data"


def _read(file: str, folder: Path) -> Graph:
    raw = arrays_in(folder / file)
    splits = Splits(raw["train_masks"], raw["val_masks"], raw["test_masks"])
    return labelled_graph(raw["edges"].T, raw["node_features"], raw["node_labels"], splits)


def _binary(name: str, description: str) -> Source:
    file, folder = f"{name}.npz", f"HeterophilousGraphDataset/{name}/raw"
    return Source(description, partial(_read, file), folder, files_at(URL, file), metric="roc_auc")


def _filtered(name: str) -> Source:
    file = f"{name}_filtered.npz"
    return Source(
        f"{name.title()} without duplicated nodes", partial(_read, file), "filtered", files_at(URL, file)
    )


SOURCES = {
    "minesweeper": _binary("minesweeper", "A synthetic 100 x 100 Minesweeper grid"),
    "tolokers": _binary("tolokers", "Crowd workers who shared a task"),
    "chameleon-filtered": _filtered("chameleon"),
    "squirrel-filtered": _filtered("squirrel"),
}
