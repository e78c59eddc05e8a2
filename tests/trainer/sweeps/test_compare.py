"""`trainer compare` and presets."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from eigen_storage.datasets.registry import SOURCES
from eigen_trainer import fit
from eigen_trainer.config import migration, presets
from eigen_trainer.config.choices import configure
from eigen_trainer.config.presets import Preset
from eigen_trainer.models import model_type
from eigen_trainer.sweeps.compare import _plan as real_plan
from eigen_trainer.sweeps.compare import run as real_run
from tests.trainer.oracles import communities, dense_store


@pytest.fixture
def command(store):
    return "compare", "--store", store.path, "--epochs", 10, "--device", "cpu", "--splits", "0,1"


def rows(result):
    return {row["model"]: row for row in json.loads(result.stdout)["models"]}


def test_each_model_scores_as_it_does_alone_and_a_later_command_adds_more(trainer, store, command):
    common = (*command, "--set", "bins=2", "--out", "c", "--models")
    first = rows(trainer(*common, "ppgnn, MLP", "--json"))
    for model, own in (("ppgnn", {"bins": 2}), ("mlp", {})):
        assert (
            first[model]["fits"] == fit(store, model=model, splits=[0, 1], epochs=10, **own).table()["fits"]
        )
    more = trainer(*common, "gprgnn,ppgnn,mlp", "--json")
    assert more.stderr.count("already holds this run") == 2
    assert rows(more).items() > first.items()
    assert [line.split()[0] for line in trainer(*common, "gprgnn,ppgnn,mlp").stdout.splitlines()[2:5]] == [
        *rows(more)
    ]
    assert rows(trainer(*common, "ppgnn", "--json")) == rows(more)
    assert f"c/{next(iter(rows(more)))}/checkpoints" in trainer("predict", "c").stderr
    assert "differs in its configuration" in trainer(*common, "ppgnn", "--seed", 1, fails=True)


@pytest.mark.parametrize("tuning", [(), ("--trials", 1)], ids=["defaults", "tuned"])
def test_without_features_or_eigenpairs_each_model_that_trains_has_one_row(trainer, lacking, tuning):
    options, model = lacking
    alone = json.loads(trainer("run", *options, "--json").stdout)
    for asked in ("ppgnn-plus,mlp", "ppgnn-plus", f"{model},ppgnn-plus"):
        command = ("compare", *options, *tuning, "--models", asked, "--out", "c")
        result = trainer(*command, "--json")
        names = [row["model"] for row in json.loads(result.stdout)["models"]]
        assert sorted(names) == ["mlp", model]
    assert [line.split()[0] for line in trainer(*command).stdout.splitlines()[2:-1]] == names
    assert tuning or rows(result)[model]["fits"] == alone["fits"]


@pytest.mark.parametrize(
    ("name", "more"),
    [("featureless", ("ppgnn-plus",)), ("store", ("ppgnn-plus,gcn-jk", "--set", "layers=3"))],
)
def test_a_model_that_was_begun_gets_no_stand_in_and_no_later_setting(
    trainer, request, monkeypatch, name, more
):
    store = request.getfixturevalue(name)
    command = ("compare", "--store", store.path, "--epochs", 2, "--splits", 0, "--models", *more)
    with monkeypatch.context() as patch:
        patch.setattr(migration, "MARK", "another_key")
        patch.setattr("eigen_trainer.sweeps.compare._plan", lambda *given: as_it_was(*real_plan(*given)))
        begun = rows(trainer(*command, "--json", "--out", "c"))
    Path("c/result.json").unlink()
    assert rows(trainer(*command, "--json", "--out", "c")) == begun
    assert begun.keys() == set(more[0].split(","))


def as_it_was(config, origin):
    later = {"layers": None} if config.model == "ppgnn-plus" else {}
    return config.as_it_was().overridden(later), origin


def test_the_order_is_by_validation_and_a_failure_loses_no_other_model(trainer, command, monkeypatch):
    def run(store, config, placement, out):
        if config.model == "lr":
            raise RuntimeError("can't allocate memory\nand a trace")
        result = real_run(store, config, placement, out)
        val = {"mlp": 0.2, "gprgnn": 0.8}[config.model]
        return replace(
            result,
            fits=tuple(replace(f, val=1 - val, fair=val, test={"accuracy": 1 - val}) for f in result.fits),
        )

    monkeypatch.setattr("eigen_trainer.sweeps.compare.run", run)
    found = rows(trainer(*command, "--models", "lr,mlp,gprgnn", "--json"))
    assert [*found] == ["gprgnn", "mlp", "lr"]
    assert found["lr"]["failure"] == "can't allocate memory"
    assert "Every model failed" in trainer(*command, "--models", "lr", fails=True)


def test_neither_the_best_of_many_scores_nor_fitted_shares_flatter_the_fair_score(tmp_path):
    """The labels are noise, so whatever lies above a half is flattery."""
    graph = communities(80, classes=2, splits=16)
    graph = replace(graph, labels=np.random.default_rng(0).permutation(graph.labels))
    store = dense_store(tmp_path / "eig.zarr", graph, 8)
    by_score, by_loss = (fit(store, model="ppgnn", epochs=30, select=rule) for rule in ("score", "loss"))
    assert by_score.fair_mean == by_loss.fair_mean == by_loss.val_mean < by_score.val_mean - 0.03
    vote = fit(store, epochs=10)
    assert vote.fair_mean < vote.val_mean - 0.03


def test_a_failure_names_flags_in_the_table_and_in_the_report(trainer, command):
    common = (*command, "--out", "c", "--models")
    trainer(*common, "mlp")
    Path("c/lr").touch()
    assert "empty folder for --out." in trainer(*common, "lr,mlp").stdout
    manifest = json.loads(Path("c/manifest.json").read_text())
    Path("c/manifest.json").write_text(json.dumps(manifest | {"data": "other"}))
    trainer("report", "c")
    page = Path("report.html").read_text()
    assert "empty folder for --out." in page
    assert "Name its store with --store." in page


def test_models_get_equal_budgets_which_can_be_raised(trainer, command):
    for total, new in ((2, 4), (3, 2)):
        result = trainer(*command, "--models", "ppgnn,mlp", "--trials", total, "--out", "c", "--json")
        assert result.stderr.count("Trial ") == new
    for model, row in rows(result).items():
        trials = pd.read_csv(f"c/{model}/trials.csv")
        assert (len(trials), row["val_mean"]) == (3, pytest.approx(trials.val_score.max()))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--models mlp,gnn", "no model 'gnn'"),
        ("--set bins=2", "no setting 'bins'"),
        ("--set hidden=0", "hidden must be"),
        ("--k 99", "holds 24 pairs"),
        ("--preset nowhere", "no preset 'nowhere'. Choose from: "),
        ("--preset cora --trials 2", "not both"),
    ],
)
def test_bad_comparisons_get_one_line_and_write_nothing(trainer, command, options, message):
    assert message in trainer(*command, "--models", "mlp,lr", *options.split(), fails=True)
    assert not list(Path().iterdir())


@pytest.fixture
def toy(own_presets):
    for model, protocol, val, hidden in [
        ("ppgnn", "published", 0.7, 5),
        ("ppgnn-low", "published", 0.8, 6),
        ("ppgnn", "balanced", 0.9, 7),
        ("mlp", "balanced", 1.0, 8),
    ]:
        settings = {"hidden": hidden, "lr": 0.03, "dropout": 0.1}
        presets.save("toy", Preset(model, protocol, "search", "a command", val, settings))


@pytest.mark.parametrize(
    ("options", "chosen"),
    [
        ({}, ("ppgnn-low", 6, "published")),
        ({"model": "PPGNN"}, ("ppgnn", 5, "published")),
        ({"split_protocol": "balanced"}, ("ppgnn", 7, "balanced")),
        ({"model": "mlp"}, ("mlp", 8, "published")),
    ],
)
def test_a_preset_is_the_best_ppgnn_for_the_splits_in_use(toy, options, chosen):
    config = configure({}, "Toy", **options)
    assert (config.model, config.settings["hidden"], config.split_protocol) == chosen


def test_a_file_overrides_a_preset_and_set_overrides_both(trainer, toy, command):
    Path("mine.toml").write_text('model = "mlp"\n[settings]\nlr = 0.02\ndropout = 0.2\n')
    options = (*command[1:], "--preset", "toy")
    result = trainer("run", *options, "--config", "mine.toml", "--set", "dropout=0.3", "--out", "run")
    settings = json.loads(Path("run/config.json").read_text())["settings"]
    assert [settings[name] for name in ("patience", "hidden", "lr", "dropout")] == [200, 8, 0.02, 0.3]
    assert "--split-protocol balanced" in result.stderr
    assert "from: mlp, ppgnn, ppgnn-low" in trainer("run", *options, "--model", "lr", fails=True)
    found = rows(trainer("compare", *options, "--models", "ppgnn,lr", "--out", "c", "--json"))
    assert (found["ppgnn"]["settings"], found["lr"]["settings"]) == ("preset toy", "defaults")
    assert json.loads(Path("c/ppgnn/config.json").read_text())["settings"]["hidden"] == 5


def test_every_shipped_preset_is_valid_for_a_known_data_set():
    assert {"cora", "ogbn-arxiv"} <= {*presets.names()} <= SOURCES.keys()
    for name in presets.names():
        for preset in presets.read(name):
            model_type(preset.model).settings_type.parse(preset.settings)
            assert preset.source
