"""`trainer run` and `trainer predict`, as a user meets them."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.torch
import torch
from filelock import FileLock

import eigen_trainer.runs.run as running
from eigen_storage.records.graph import Splits
from eigen_trainer.config.configuration import Config
from eigen_trainer.data import features
from eigen_trainer.runs.checkpoints import Checkpoint
from tests.programs import program
from tests.trainer.equations import expected_logits
from tests.trainer.oracles import communities, dense_store

QUICK = ("--epochs", 15, "--device", "cpu")
FIRST = "checkpoints/split-0-seed-0.safetensors"


def scores(result):
    return {
        key: value for key, value in json.loads(result.stdout).items() if key not in ("out", "train_seconds")
    }


def files(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_a_run_learns_and_writes_its_folder(trainer, store):
    result = json.loads(
        trainer("run", "--store", store.path, "--epochs", 40, "--repeats", 2, "--json").stdout
    )
    tests = [fit["test"]["accuracy"] for fit in result["fits"]]
    assert (result["test_mean"], result["test_std"]) == pytest.approx((np.mean(tests), np.std(tests)))
    assert min(result["test_mean"], result["val_mean"]) > 0.85
    assert (result["epochs"], result["out"]) == (240, "runs/communities-ppgnn-plus-1")
    epochs = pd.read_csv(Path(result["out"], "metrics.csv"))
    assert epochs.groupby(["split", "seed"]).val_score.max().mean() == pytest.approx(result["val_mean"])
    assert len(list(Path(result["out"], "checkpoints").iterdir())) == 6


def test_the_written_configuration_repeats_the_run_in_a_new_folder(trainer, store):
    chosen = ("--k", 9, "--splits", "2,0", "--seed", 5, "--set", "hidden=8", "--set", "lr=.02")
    first = trainer("run", "--store", store.path, *QUICK, *chosen, "--json")
    before = files("runs")
    config = "runs/communities-ppgnn-plus-1/config.json"
    again = trainer("run", "--store", store.path, "--config", config, "--device", "cpu", "--json")
    assert scores(again) == scores(first)
    assert files("runs/communities-ppgnn-plus-1") == before


def test_options_override_a_configuration():
    config = Config(settings={"hidden": 8, "lr": 1}, per_split={"1": {"hidden": 4, "lr": 2}}, seed=3)
    merged = config.overridden({"lr": 0.5}, seed=None, repeats=2)
    assert (merged.settings_on(0), merged.settings_on(1)) == (
        {"hidden": 8, "lr": 0.5},
        {"hidden": 4, "lr": 0.5},
    )
    assert (merged.seed, merged.repeats) == (3, 2)


@pytest.mark.parametrize(("option", "splits"), [("", [1]), ("--splits 2", [2]), ("--splits all", [0, 1, 2])])
def test_splits_override_a_configuration(trainer, store, option, splits):
    Path("mine.json").write_text('{"splits": [1]}')
    result = trainer("run", "--store", store.path, *QUICK, "--config", "mine.json", *option.split(), "--json")
    assert [fit["split"] for fit in scores(result)["fits"]] == splits


def test_scrambled_test_labels_change_nothing_but_the_test_score(trainer, tmp_path):
    graph = communities(splits=1)
    labels, test = graph.labels.copy(), graph.splits.test[0]
    labels[test] = np.random.default_rng(0).permutation(labels[test])
    results = {}
    for name, each in (("true", graph), ("scrambled", replace(graph, labels=labels))):
        path = dense_store(tmp_path / name, each, 16).path
        results[name] = scores(trainer("run", "--store", path, *QUICK, "--out", name, "--json"))
        del results[name]["fits"][0]["test"]
    assert results["true"].pop("test_mean") > results["scrambled"].pop("test_mean") + 0.3
    assert results["true"] == results["scrambled"]
    assert Path("true/metrics.csv").read_text() == Path("scrambled/metrics.csv").read_text()
    weights = [safetensors.torch.load_file(f"{name}/{FIRST}") for name in results]
    torch.testing.assert_close(*weights, atol=0, rtol=0)


def test_an_interrupted_run_resumes_to_the_same_bits(trainer, store, monkeypatch):
    Path("mine.toml").write_text(
        "[settings]\nlr_decay = 0.8\nlr_decay_every = 3\n[per_split.1]\npatience = 1\n"
    )
    command = ("run", "--store", store.path, *QUICK, "--config", "mine.toml", "--json")
    whole = trainer(*command, "--out", "whole")

    def interrupted(*arguments, train=running.train):
        for step, batch in enumerate(train(*arguments)):
            if step == 10:
                raise KeyboardInterrupt
            yield batch

    with monkeypatch.context() as patch:
        patch.setattr(running, "SAVE_EVERY_SECONDS", 0)
        patch.setattr(running, "train", interrupted)
        with pytest.raises(AssertionError, match="Aborted"):
            trainer(*command)
    resumed = trainer(*command)
    assert "Resuming runs/communities-ppgnn-plus-1" in resumed.stderr
    assert scores(resumed) == scores(whole)
    assert (
        Path("runs/communities-ppgnn-plus-1/metrics.csv").read_text() == Path("whole/metrics.csv").read_text()
    )


def test_awkward_labels_and_features_train(trainer, tmp_path):
    graph = communities(splits=2)
    labels, x, splits = graph.labels.copy(), graph.features.toarray(), graph.splits
    labels[:10], labels[10], x[20:30] = -1, 3, 0  # unlabelled nodes, a class of one, empty rows
    used = (labels >= 0) & (np.arange(graph.nodes) < 110)  # and nodes in no split
    masks = Splits(splits.train & used, splits.val & used, splits.test & used & [[True], [False]])
    path = dense_store(tmp_path / "eig.zarr", replace(graph, labels=labels, features=x, splits=masks), 8).path
    result = scores(trainer("run", "--store", path, "--epochs", 40, "--set", "metric=macro_f1", "--json"))
    assert result["test_mean"] == result["fits"][0]["test"]["macro_f1"] > 0.5
    assert result["fits"][1]["test"] == {}


def test_without_features_the_eigenvectors_stand_in(trainer, store, tmp_path):
    graph = replace(store.graph, features=None)
    bare = dense_store(tmp_path / "bare", graph, 4)
    command = ("run", "--epochs", 40, "--device", "cpu", "--k", 3, "--out", "run", "--json")
    command += ("--set", "labels=0", "--store")
    result = trainer(*command, bare.path)
    assert result.stderr.count("eigenvectors stand in") == 1
    assert scores(result)["test_mean"] > 0.85

    trainer("predict", f"run/{FIRST}", "--store", dense_store(tmp_path / "same", graph, 4).path)
    x = features.node_features(bare)
    saved = safetensors.torch.load_file(f"run/{FIRST}")
    weights = {name.removeprefix("best/"): weight for name, weight in saved.items()}
    z = expected_logits(
        "ppgnn-plus", replace(graph, features=x), Checkpoint.read(Path("run", FIRST)).spec.settings, weights
    )
    table = pd.read_csv("predictions.csv")
    np.testing.assert_allclose(table[["p_0", "p_1", "p_2"]], torch.tensor(z).softmax(1), atol=1e-5)

    flipped = dense_store(tmp_path / "flipped", graph, 4, scramble=1)
    assert "differs in its data" in trainer(*command, flipped.path, fails=True)
    for other in (flipped, store):
        message = trainer("predict", "run", "--store", other.path, "--overwrite", fails=True)
        assert "eigenvectors as features" in message


def test_only_the_leading_eigenvectors_become_features(store, tmp_path, monkeypatch):
    monkeypatch.setattr(features, "MOST_VECTORS", 2)
    bare = dense_store(tmp_path / "bare", replace(store.graph, features=None), 4, dtype=np.float64)
    x, a = features.node_features(bare), store.graph.operator("gcn")
    values = np.r_[bare.spectrum.top.values[:2], bare.spectrum.bottom.values[:2]]
    assert x.dtype == np.float32
    np.testing.assert_allclose(x.T @ a @ x / 120, np.diag(values), atol=1e-5)


@pytest.mark.parametrize(
    "settings",
    ["alpha=1 eta_gpr=1 dropout=0 weight_decay=0", "order=0 degree=0 eta_gpr=0 bins=99 hidden=1 k=1"],
)
def test_settings_at_the_ends_of_their_ranges_train(trainer, store, settings):
    options = [word for each in settings.split() for word in ("--set", each)]
    assert scores(trainer("run", "--store", store.path, *QUICK, *options, "--json"))["failed"] == 0


def test_a_single_class_trains_with_a_warning(trainer, tmp_path):
    path = dense_store(tmp_path / "eig.zarr", communities(classes=1), 4).path
    result = trainer("run", "--store", path, *QUICK, "--json")
    assert scores(result)["test_mean"] == 1
    assert "every model will score 100%" in result.stderr


def test_the_data_set_chooses_the_metric(trainer, tmp_path):
    path = dense_store(tmp_path / "eig.zarr", replace(communities(classes=2), metric="roc_auc"), 8).path
    assert "roc_auc in %" in trainer("run", "--store", path, *QUICK).stdout


def test_vectors_left_out_are_announced(trainer, tmp_path):
    path = dense_store(tmp_path / "eig.zarr", communities(triangles=5), 4).path
    assert "0 top and 4 bottom eigenvectors; 4 more" in trainer("run", "--store", path, *QUICK).stderr


def test_a_diverged_split_is_reported_and_left_out_of_the_mean(trainer, store):
    Path("mine.json").write_text('{"per_split": {"1": {"lr": 1e30}}}')
    output = trainer("run", "--store", store.path, *QUICK, "--config", "mine.json").stdout
    assert "diverged at epoch 1" in output
    assert "over 2 of 3 fits" in output
    assert "Every fit failed" in trainer("run", "--store", store.path, "--set", "lr=1e300", fails=True)


def test_out_is_never_written_over(trainer, store):
    command = ("run", "--store", store.path, *QUICK, "--json", "--out")
    first = trainer(*command, "done")
    Path("mine").mkdir()
    Path("mine/manifest.json").write_text('{"name": "my web app"}')
    before = files(".")
    assert trainer(*command, "done").stdout == first.stdout
    assert "differs in its configuration" in trainer(*command, "done", "--seed", 1, fails=True)
    assert "not empty" in trainer(*command, "mine", fails=True)
    assert "is a file" in trainer(*command, "mine/manifest.json", fails=True)
    with FileLock("done/.lock"):
        assert "Another process" in trainer(*command, "done", fails=True)
    assert files(".").items() >= {k: v for k, v in before.items() if k.name != ".lock"}.items()
    assert len(files("mine")) == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--model gnn", "no model 'gnn'. Choose from: ppgnn"),
        ("--set hiden=3", "no setting 'hiden'. Choose from: alpha,"),
        ("--set hidden", "NAME=VALUE"),
        ("--set hidden=2.5", "hidden must be a whole number from 1"),
        ("--set hidden=true", "hidden must be a whole number from 1"),
        ("--set dropout=1", "dropout must be a number from 0 to below 1"),
        ("--set lr=nan", "lr must be a number above 0"),
        ("--set lr=1e999", "lr must be a number above 0"),
        (f"--set lr={10**400}", "lr must be a number above 0"),
        ("--set lr=true", "lr must be a number above 0"),
        ("--set lr=null", "lr must be a number above 0"),
        ("--set eta_low=2", "eta_low must be a number from 0 to 1, not 2."),
        ("--set degree=33", "degree must be a whole number from 0 to 32, not 33."),
        ("--set metric=f1", "metric must be one of accuracy, macro_f1, roc_auc, not 'f1'."),
        ("--set init=ones", "one of pagerank, random"),
        ("--set metric=roc_auc", "needs 2 classes"),
        ("--set hidden=100000000000", "One fit needs about"),
        ("--k -1", "--k"),
        ("--k 25", "holds 24 pairs per end"),
        ("--epochs -1", "--epochs"),
        ("--splits 3", "has splits 0 to 2"),
        ("--splits 0,0", "different split numbers"),
        ("--splits -1", "split numbers from 0"),
        ("--splits a", "not a list of split numbers"),
        ("--device tpu", "Choose from: auto, cpu, cuda"),
        ("--device cuda:99", "Cannot use --device cuda:99"),
        ("--config absent.json", "Cannot read absent.json"),
        ("--store absent.zarr", "no store at absent.zarr"),
    ],
)
def test_bad_options_get_one_line_and_write_nothing(trainer, store, options, message):
    assert message in trainer("run", "--store", store.path, *options.split(), fails=True)
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{", "not valid JSON"),
        ("[]", "one JSON object"),
        ('{"hidden": 8}', "Choose from: model, per_split"),
        ('{"format_version": 3}', "Upgrade"),
        ('{"model": 3}', "model must be a model's name"),
        ('{"seed": "1"}', "seed must be a whole number from 0, not '1'."),
        ('{"repeats": 0}', "repeats must be a whole number from 1 to 10000"),
        ('{"splits": []}', "different split numbers"),
        ('{"split_protocol": "x"}', "one of published, balanced"),
        ('{"format_version": 1, "settings": 3}', "a table of settings"),
        ('{"settings": 3}', "a table of settings"),
        ('{"per_split": {"first": {}}}', "from split numbers"),
        ('{"per_split": {"0": {"lr": -1}}}', "lr must be"),
        ('{"per_split": {"3": {"lr": 1}}}', "per_split named '3'. Choose from: 0, 1, 2"),
        ('{"splits": [0], "per_split": {"1": {"lr": NaN}}}', "lr must be"),
    ],
)
def test_bad_configurations_get_one_line(trainer, store, text, message):
    Path("mine.json").write_text(text)
    assert message in trainer("run", "--store", store.path, "--config", "mine.json", fails=True)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"labels": None, "splits": None}, "no labels"),
        ({"splits": None}, "no splits"),
        ({"splits": Splits(*np.zeros((3, 1, 120), bool))}, "no labelled training nodes"),
    ],
)
def test_stores_that_cannot_be_trained_on(trainer, tmp_path, change, message):
    path = dense_store(tmp_path / "eig.zarr", replace(communities(), **change), 4).path
    assert message in trainer("run", "--store", path, fails=True)


def test_a_damaged_vector_file_is_named(trainer, store, tmp_path):
    copy = shutil.copytree(store.path, tmp_path / "eig.zarr")
    chunk = next(
        path for path in (copy / "bottom/vectors").rglob("*") if path.is_file() and path.suffix != ".json"
    )
    chunk.write_bytes(chunk.read_bytes()[::-1])
    assert str(chunk) in trainer("run", "--store", copy, fails=True)
    assert not list(Path().iterdir())


def test_help_and_early_refusals_do_not_wait_for_torch():
    script = """
import sys, click.testing, eigen_trainer.cli
for arguments in sys.argv[1:]:
    runner = click.testing.CliRunner()
    code = runner.invoke(eigen_trainer.cli.main, arguments, catch_exceptions=False).exit_code
    print(code, *(name for name in ("numpy", "pydantic", "torch", "matplotlib") if name in sys.modules))
"""
    helps = ["--help", "sweep --help", "compare --help", "report --help"]
    refusals = ["run --store absent.zarr", "run --store absent.zarr --preset absent"]
    done = subprocess.run([sys.executable, "-c", script, *helps, *refusals], capture_output=True, text=True)
    assert done.stdout.splitlines() == ["0"] * 4 + ["1 numpy pydantic"] * 2


def test_predictions_are_those_of_the_best_epoch(trainer, store):
    result = scores(trainer("run", "--store", store.path, *QUICK, "--k", 20, "--out", "run", "--json"))
    trainer("predict", "run", "--split", 0)
    trainer("predict", f"run/{FIRST}", "--out", "new/p.parquet")
    table = pd.read_csv("predictions.csv")
    pd.testing.assert_frame_equal(table, pd.read_parquet("new/p.parquet"), check_dtype=False)

    saved = safetensors.torch.load_file(f"run/{FIRST}")
    weights = {name.removeprefix("best/"): weight for name, weight in saved.items()}
    z = expected_logits("ppgnn-plus", store.graph, Checkpoint.read(Path("run", FIRST)).spec.settings, weights)
    np.testing.assert_allclose(table[["p_0", "p_1", "p_2"]], torch.tensor(z).softmax(1), atol=1e-5)
    right, splits = (table["class"] == store.graph.labels), store.graph.splits
    assert right[splits.val[0]].mean() == pytest.approx(result["fits"][0]["val"])
    assert right[splits.test[0]].mean() == pytest.approx(result["fits"][0]["test"]["accuracy"])
    assert table["id"].tolist() == list(range(120))


def test_predictions_give_ids_and_classes_back_as_text_on_an_unlabelled_store(trainer, store, tmp_path):
    ids = np.array(["=1+1", "007", 'a,"b"', "-x", "é", *map("n{}".format, range(115))], object)
    unlabelled = dense_store(
        tmp_path / "eig.zarr", replace(store.graph, ids=ids, labels=None, splits=None), 30
    )
    named = replace(store.graph, class_names=np.array(["@a", "b,c", "1"], object))
    trainer("run", "--store", dense_store(tmp_path / "named", named, 24).path, *QUICK, "--out", "run")
    for name in ("p.csv", "p.parquet"):
        trainer("predict", "run", "--store", unlabelled.path, "--out", name)
    assert pd.read_parquet("p.parquet")["id"].tolist() == ids.tolist()
    assert pd.read_csv("p.csv")["id"].tolist()[:5] == ["'=1+1", "007", 'a,"b"', "'-x", "é"]
    table = pd.read_parquet("p.parquet")
    assert (table[["p_@a", "p_b,c", "p_1"]].idxmax(axis=1) == "p_" + table["class"]).all()
    assert set(pd.read_csv("p.csv")["class"]) == {"'@a", "b,c", "1"}


def test_signed_classes_come_back_as_written_and_belong_to_their_run(trainer, store, tmp_path):
    def named(name, *names):
        return dense_store(tmp_path / name, replace(store.graph, class_names=np.array(names, object)), 8).path

    command = ("run", *QUICK, "--out", "run", "--store")
    trainer(*command, named("signed", "-1", "+0.5", "-1+1"))
    trainer("predict", "run")
    assert set(pd.read_csv("predictions.csv")["class"]) == {"-1", "+0.5", "'-1+1"}
    assert "differs in its data" in trainer(*command, named("renamed", "a", "b", "c"), fails=True)


def test_predict_refuses_what_does_not_belong_together(trainer, store, tmp_path):
    trainer("run", "--store", store.path, *QUICK, "--out", "run")
    for message, graph, k in [
        ("trained on another graph", communities(seed=1), 24),
        ("40 features", replace(store.graph, features=np.ones((120, 3), np.float32)), 24),
        ("has none", replace(store.graph, features=None), 20),
        ("holds 8 pairs", store.graph, 8),
    ]:
        other = dense_store(tmp_path / message, graph, k).path
        assert message in trainer("predict", "run", "--store", other, fails=True)
    assert "Choose from: 0, 1, 2" in trainer("predict", "run", "--split", 7, fails=True)
    assert "no trained model" in trainer("predict", store.path, fails=True)
    assert "no run" in trainer("predict", "absent", fails=True)
    assert ".csv or .parquet" in trainer("predict", "run", "--out", "p.xlsx", fails=True)
    torch.save({"weight": torch.ones(1)}, "pickle.pt")
    Path("short").write_bytes(Path("run", FIRST).read_bytes()[:-9])
    for name in ("pickle.pt", "short"):
        assert "not a checkpoint" in trainer("predict", name, fails=True)

    Path("predictions.csv").write_text("mine")
    assert "--overwrite" in trainer("predict", "run", fails=True)
    assert Path("predictions.csv").read_text() == "mine"
    trainer("predict", "run", "--overwrite")
    assert len(pd.read_csv("predictions.csv")) == 120


def test_no_library_speaks_on_the_terminal(store, tmp_path):
    command = [program("trainer"), "run", "--store", store.path, "--model", "gcnii", "--epochs", "2"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
