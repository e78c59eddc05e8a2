"""All that differs between the manual as it is written and as it is tested.

Every named data set is one tiny graph under that name, which makes any k cheap. Training is cut short.
"""

from dataclasses import replace

import eigen_trainer
from eigen_service import eigenpairs
from eigen_storage.datasets import canonical_name
from tests.storage.examples import random_graph, save

MOST = {"epochs": 2, "trials": 2, "repeats": 1}
NODES = 90
UNNAMED_STORE = "cora"
"""The data set in a store that a page uses without making it."""


def stand_in(name, data_root=None):
    graph = random_graph(NODES, name=canonical_name(name))
    masks = {part: mask[[0, 1, 0]] for part, mask in vars(graph.splits).items()}
    return replace(graph, splits=replace(graph.splits, **masks))


def make_store(path):
    graph = stand_in(UNNAMED_STORE)
    save(path, graph, eigenpairs(graph, 1024))


def scale_python(monkeypatch):
    fit = eigen_trainer.fit
    monkeypatch.setattr("eigen_storage.datasets.load_dataset", stand_in)
    monkeypatch.setitem(
        vars(eigen_trainer), "fit", lambda *data, **rest: fit(*data, **rest | {"epochs": MOST["epochs"]})
    )


def scaled(command, words):
    """The last of a repeated option counts, so the written ones are still parsed."""
    options = {name for parameter in command.params for name in parameter.opts}
    limits = {f"--{name}": most for name, most in MOST.items() if name == "epochs" or f"--{name}" in words}
    return [*words, *(f"{name}={most}" for name, most in limits.items() if name in options)]
