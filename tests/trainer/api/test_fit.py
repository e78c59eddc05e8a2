"""`eigen_trainer.fit`, the split protocols, and folders from before there were two."""

import json
from dataclasses import FrozenInstanceError, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from eigen_storage.errors import InputError
from eigen_storage.records.spectrum import Spectrum
from eigen_storage.records.splits import class_balanced
from eigen_trainer import fit
from eigen_trainer.fitting.batch import Batch
from tests.torch_settings import DEFAULTS, SETTINGS, in_force
from tests.trainer.oracles import communities, dense_spectrum, dense_store

QUICK = {"epochs": 12, "device": "cpu"}
OPTIONS = ("--epochs", 12, "--device", "cpu", "--json")


def accuracy(predicted, graph, mask):
    return (np.asarray(predicted) == graph.labels)[mask].mean()


def test_fit_gives_what_the_commands_give_and_writes_nothing(trainer, store):
    result = fit(str(store.path), splits=np.array([2, 0]), hidden=np.int64(8), k=10, **QUICK)
    assert not list(Path().iterdir())
    chosen = ("--splits", "2,0", "--set", "hidden=8", "--k", 10, "--out", "run")
    printed = json.loads(trainer("run", "--store", store.path, *OPTIONS, *chosen).stdout)
    assert result.table() | {"out": "run", "train_seconds": printed["train_seconds"]} == printed
    pd.testing.assert_frame_equal(result.curves, pd.read_csv("run/metrics.csv"))
    trainer("predict", "run", "--out", "p.parquet")
    pd.testing.assert_frame_equal(result.predictions, pd.read_parquet("p.parquet"))
    for each, p in zip(result.fits, result.probabilities, strict=True):
        tested = store.graph.splits.test[each.split]
        assert accuracy(p.argmax(1), store.graph, tested) == pytest.approx(each.test["accuracy"])
    with pytest.raises(FrozenInstanceError):
        result.model = "gcn"

    read_back = fit(store, splits=[2, 0], hidden=8, k=10, out="run", **QUICK)
    assert read_back.train_seconds == printed["train_seconds"]
    np.testing.assert_array_equal(read_back.probabilities, result.probabilities)


def test_a_pyg_graph_in_memory_trains_as_its_store_does(trainer, store):
    from torch_geometric.data import Data

    graph = store.graph
    masks = {f"{role}_mask": torch.tensor(mask.T) for role, mask in vars(graph.splits).items()}
    edges = torch.tensor(np.stack(graph.adjacency.nonzero()))
    data = Data(torch.tensor(graph.features.toarray()), edges, y=torch.tensor(graph.labels), **masks)
    result = fit(data, dense_spectrum(graph, 24), k=10, out="run", **QUICK)
    np.testing.assert_array_equal(result.probabilities, fit(store, k=10, **QUICK).probabilities)
    assert "graph in memory" in trainer("predict", "run", fails=True)
    trainer("predict", "run", "--store", store.path)
    assert pd.read_csv("predictions.csv")["class"].tolist() == result.predictions["class"].tolist()


@pytest.mark.parametrize("name", SETTINGS)
def test_the_callers_settings_of_torch_have_no_say_and_stay(store, monkeypatch, name):
    expected, seen = fit(store, splits=0, **QUICK), set()
    monkeypatch.setattr(Batch, "step", lambda batch, step=Batch.step: seen.add(in_force()) or step(batch))
    with SETTINGS[name]():
        before = in_force()
        result = fit(store, splits=0, **QUICK)
        assert in_force() == before
    assert seen == {DEFAULTS}  # not every processor has a lower precision to show in the result
    pd.testing.assert_frame_equal(result.curves, expected.curves, check_exact=True)
    np.testing.assert_array_equal(result.probabilities, expected.probabilities)


def test_fit_refuses_what_does_not_belong_together(store):
    graph, spectrum = store.graph, dense_spectrum(store.graph, 4)
    one_end = Spectrum.of("gcn", 4, 1e-5, {"top": spectrum.top}, spectrum.certificate, ())
    for message, arguments, options in [
        ("needs its spectrum", [graph], {}),
        ("holds its own spectrum", [store, spectrum], {}),
        ("single end", [graph, one_end], {}),
        ("other nodes or edges", [graph, dense_spectrum(communities(seed=1), 4)], {}),
        ("other nodes or edges", [graph, dense_spectrum(communities(60), 4)], {}),
        ("no labels", [graph.adjacency, spectrum], {}),
        ("is not a graph", [3], {}),
        ("holds 4 pairs", [graph, spectrum], {"k": 5}),
        ("no setting 'hiden'", [store], {"hiden": 5}),
        ("one of published, balanced", [store], {"split_protocol": "random"}),
        ("split numbers", [store], {"splits": []}),
    ]:
        with pytest.raises(InputError, match=message):
            fit(*arguments, **options)


def test_balanced_splits_follow_the_poster():
    labels = np.repeat([0, 1, 2, 3, 4, -1], [33, 1, 18, 101, 30, 7])  # Texas's classes, and unlabelled nodes
    splits = class_balanced(labels)
    assert len(splits) == len({mask.tobytes() for mask in splits.train}) == 20
    assert all(np.bincount(labels[mask]).tolist() == [22, 1, 18, 22, 22] for mask in splits.train)
    assert (splits.val.sum(1) == 37).all()
    assert (splits.train.astype(int) + splits.val + splits.test == (labels >= 0)).all()
    np.testing.assert_array_equal(class_balanced(labels, count=3).test, splits.test[:3])


def test_the_protocol_is_recorded_and_needs_no_splits_in_the_store(trainer, store, tmp_path):
    bare = dense_store(tmp_path / "bare", replace(store.graph, splits=None), 8).path
    command = ("--store", bare, *OPTIONS, "--splits", 19)
    balanced = (*command, "--split-protocol", "balanced")
    result = json.loads(trainer("run", *balanced, "--out", "run").stdout)
    trainer("predict", "run")
    predicted, masks = pd.read_csv("predictions.csv")["class"], class_balanced(store.graph.labels)
    assert accuracy(predicted, store.graph, masks.val[19]) == pytest.approx(result["val_mean"])
    assert accuracy(predicted, store.graph, masks.test[19]) == pytest.approx(result["test_mean"])
    assert fit(bare, splits=19, split_protocol="balanced", **QUICK).table()["fits"] == result["fits"]
    assert "already holds" in trainer("run", *command, "--config", "run/config.json", "--out", "run").stderr

    swept = json.loads(trainer("sweep", *balanced, "--trials", 1).stdout)
    assert json.loads(trainer("run", *command, "--config", swept["config"]).stdout)["fits"] == swept["fits"]
    compared = json.loads(trainer("compare", *balanced, "--models", "ppgnn-plus").stdout)
    assert compared["models"][0]["fits"] == result["fits"]
