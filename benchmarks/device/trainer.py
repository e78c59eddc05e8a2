"""The trainer on a card: checked against the CPU's results, then timed beside stock torch and PyG."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np
import scipy.sparse as sp

from benchmarks.device.solver import Row, graph_of
from benchmarks.training import epoch
from benchmarks.training.peers import PlainPPGNN
from benchmarks.training.stock import StockPPGNN
from eigen_service import eigenpairs
from eigen_storage.records.splits import class_balanced
from eigen_storage.store import Store
from eigen_storage.system.torch_settings import torch_defaults
from eigen_trainer.data.problem import Problem
from eigen_trainer.data.stores import as_store
from eigen_trainer.fitting.fit import Fit, FitSpec
from eigen_trainer.fitting.loop import train
from eigen_trainer.models import MODELS
from eigen_trainer.models.ppgnn import PPGNNSettings
from eigen_trainer.ops.placement import Placement

K, SECONDS = 1024, 0.5
TASKS = {"cora": (1433, 0.0127, 7, 10), "pubmed": (500, 0.1, 3, 10), "ogbn-arxiv": (128, 1.0, 40, 1)}
"""The features, the share of them that is not 0, the classes and the splits."""
EPOCHS, APART = 8, 2e-3
"""Rounding errors grow as a fit trains. After so many epochs, losses may differ by this share."""


@torch_defaults()
def check(models: tuple[str, ...], data: Path | None, device: str, budget: int | None = None) -> Row:
    """The same fits, with the same dropout, on both devices."""
    label, store = _store("cora", data, device)
    places = replace(Placement.named(device), budget=budget), Placement.named("cpu")
    problems, worst = [Problem(store, place, K) for place in places], 0.0
    for model in models:
        ours, expected = (_losses(problem, model) for problem in problems)
        np.testing.assert_allclose(ours, expected, rtol=APART, err_msg=model)
        worst = max(worst, float(np.abs(ours / expected - 1).max()))
    return {"graph": label, "losses apart": worst}


@torch_defaults()
def race(name: str, data: Path | None, device: str) -> Row:
    """Milliseconds for an epoch of `ppgnn` on every split."""
    (label, store), place, splits = _store(name, data, device), Placement.named(device), TASKS[name][3]
    placements = {
        "ours": place,
        "no CUDA graph": replace(place, graphs=False),
        "streamed": replace(place, budget=0),
    }
    settings = PPGNNSettings(k=K)
    peers = {
        "stock torch": partial(StockPPGNN, store, settings),
        "PyG": partial(PlainPPGNN, store, settings, False),
        "PyG with CSR": partial(PlainPPGNN, store, settings, True),
    }
    times = {key: epoch.ours(Problem(store, each, K), splits, SECONDS) for key, each in placements.items()}
    times |= {key: epoch.peer(make(device), SECONDS) for key, make in peers.items()}
    row: Row = {"graph": label, "splits": splits} | {
        f"{key}, ms": 1e3 * splits * t for key, t in times.items()
    }
    return row | {"ratio": min(times[key] for key in peers) / times["ours"]}


@torch_defaults()
def models(name: str, data: Path | None, device: str) -> Row:
    """Milliseconds for an epoch of 1, 10 and 50 fits."""
    label, store = _store(name, data, device)
    problem, row = Problem(store, Placement.named(device), K), dict[str, float | str](graph=label)
    for model in ("ppgnn", "ppgnn-plus", "clenshaw", "gcn"):
        times = (1e3 * fits * epoch.ours(problem, fits, SECONDS / 5, model) for fits in (1, 10, 50))
        row[f"{model}, ms"] = " / ".join(f"{each:.3g}" for each in times)
    return row


@cache
def _store(name: str, data: Path | None, device: str) -> tuple[str, Store]:
    label, graph = graph_of(name, data)
    if graph.features is None:
        (inputs, share, classes, _), rng = TASKS[name], np.random.default_rng(0)
        x = sp.random_array((graph.nodes, inputs), density=share, format="csr", dtype=np.float32, rng=rng)
        labels = rng.integers(classes, size=graph.nodes)
        graph = replace(graph, features=x.toarray(), labels=labels, splits=class_balanced(labels))
        label += ", with synthetic features and labels"
    return label, as_store(graph, eigenpairs(graph, K, cache=False, solver="block", device=device))


def _losses(problem: Problem, model: str) -> np.ndarray:
    settings = MODELS[model].settings_type(k=K, epochs=EPOCHS)
    fits = [Fit(problem, FitSpec(model, settings, split, 0)) for split in range(2)]
    for _ in train(problem, fits):
        pass
    return np.array([fit.history for fit in fits])[..., :2]


CASES: dict[str, Callable[[Path | None, str], Row]] = {
    "trainer: every stacked model": partial(check, tuple(name for name in MODELS if MODELS[name].stacks)),
    "trainer: with U streamed": partial(check, ("ppgnn", "ppgnn-plus"), budget=0),
    **{f"trainer: ppgnn on {name}": partial(race, name) for name in TASKS},
    **{f"trainer: other models on {name}": partial(models, name) for name in ("cora", "pubmed")},
}
