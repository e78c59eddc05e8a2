"""`trainer predict` refuses an unfinished model, and feature columns that may be in another order."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.torch
import scipy.sparse as sp

from eigen_trainer import fit, open_store
from tests.trainer.oracles import communities, dense_store

OLD = Path(__file__).parents[1] / "fixtures" / "0.1.0" / "work"
FIRST = "checkpoints/split-0-seed-0.safetensors"
QUICK = {"model": "mlp", "splits": 0, "epochs": 2, "device": "cpu", "out": "run"}
GRAPH = communities(dense=True, features=3)
X, NAMES = GRAPH.features, ("a", "b", "A")
SWAPPED = X[:, [2, 1, 0]]


@pytest.mark.parametrize("source", ["run", "run/checkpoints/split-1-seed-0.safetensors"])
def test_an_interrupted_run_predicts_only_on_request(trainer, source):
    shutil.copytree(OLD / "runs/communities-ppgnn-1", "run")
    store = open_store(OLD / "store")
    command = ("predict", source, "--store", store.path, "--split", 1)
    assert "has not finished. Repeat its command" in trainer(*command, fails=True)
    assert not Path("predictions.csv").exists()
    trainer(*command, "--unfinished")
    predicted, val = pd.read_csv("predictions.csv")["class"], store.graph.splits.val[1]
    best = pd.read_csv("run/metrics.csv").query("split == 1").val_score.max()
    assert (predicted == store.graph.labels)[val].mean() == pytest.approx(best)


def test_a_finished_fit_does_not_stand_for_a_run_or_sweep_that_is_not(trainer):
    shutil.copytree(OLD / "sweeps/communities-ppgnn-619829a1", "sweep")
    store = open_store(OLD / "store")
    run = next(Path("sweep").glob("best-*"))
    for folder in (run, run.parent):
        (folder / "result.json").unlink()
        assert "has not finished" in trainer("predict", folder, "--store", store.path, fails=True)
    trainer("predict", run / FIRST, "--store", store.path)


def stored(name, x, names=(), **changes):
    return dense_store(Path(name), replace(GRAPH, features=x, feature_names=names, **changes), 4).path


def drop_checksums():
    """What is left is a checkpoint of release 0.1.0."""
    path = Path("run", FIRST)
    with safetensors.safe_open(path, "pt") as file:
        [(key, text)] = file.metadata().items()
    about = json.loads(text)
    for name in ("columns", "random_bases"):
        about["origin"].pop(name, None)
    path.write_bytes(
        safetensors.torch.save(safetensors.torch.load(path.read_bytes()), {key: json.dumps(about)})
    )


@pytest.mark.parametrize("checksums", [True, False])
@pytest.mark.parametrize(
    ("trained", "x", "names", "refusal"),
    [
        (NAMES, X + 1, NAMES, None),
        (NAMES, SWAPPED, NAMES[::-1], "'a' as feature 1"),
        (NAMES, X, (), None),
        (NAMES, SWAPPED, (), "another order"),
        (NAMES, SWAPPED + 1, (), "same headers"),
        ((), sp.csr_array(X), NAMES, None),
        ((), SWAPPED, NAMES[::-1], "another order"),
        ((), SWAPPED + 1, NAMES[::-1], "has no names"),
        ((), X + 1, (), None),
        ((), sp.csr_array(SWAPPED), (), "another order"),
    ],
)
def test_columns_are_matched_by_name_or_else_by_value(trainer, checksums, trained, x, names, refusal):
    fit(stored("then", X, trained), **QUICK)
    if not checksums:
        drop_checksums()
    now = stored("now", x, names, labels=None, splits=None)
    if refusal:
        assert refusal in trainer("predict", "run", "--store", now, fails=True)
    else:
        trainer("predict", "run", "--store", now)
    assert Path("predictions.csv").exists() != bool(refusal)


def test_a_checkpoint_without_names_or_checksums_knows_its_data_when_that_is_computed_again(trainer):
    then = fit(stored("eig", X), split_protocol="balanced", **QUICK).predictions
    drop_checksums()
    shutil.copy(f"run/{FIRST}", "alone.safetensors")
    trainer("predict", "alone.safetensors", "--out", "alone.parquet")
    shutil.rmtree("eig")
    stored("eig", X, NAMES)
    trainer("predict", "run", "--out", "again.parquet")
    for name in ("alone.parquet", "again.parquet"):
        pd.testing.assert_frame_equal(pd.read_parquet(name), then)
    shutil.rmtree("eig")
    stored("eig", SWAPPED, NAMES[::-1])
    assert "has no names" in trainer("predict", "run", fails=True)


def test_a_run_resumes_only_on_its_own_columns(trainer):
    then = fit(stored("then", X), **QUICK)
    Path("run/result.json").unlink()
    command = ("run", "--config", "run/config.json", "--device", "cpu", "--out", "run", "--store")
    assert "differs in its data" in trainer(*command, stored("swapped", SWAPPED, NAMES[::-1]), fails=True)
    np.testing.assert_array_equal(fit(stored("named", X, NAMES), **QUICK).probabilities, then.probabilities)


def test_a_path_may_start_at_home(trainer, store, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    trainer("run", "--store", store.path, "--splits", 0, "--epochs", 2, "--out=~/run")
    trainer("predict", "~/run", "--out=~/classes.csv")
    assert {"run", "classes.csv"} <= {entry.name for entry in tmp_path.iterdir()}
