"""What release 0.1.0 wrote opens whole, predicts the same and resumes. See fixtures/make_0_1_0.py."""

import gzip
import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

from eigen_trainer import open_store
from eigen_trainer.config.configuration import Config
from eigen_trainer.config.settings import Settings
from eigen_trainer.fitting.fit import Fit
from eigen_trainer.fitting.planning import complete
from eigen_trainer.models import model_type
from eigen_trainer.runs import checkpoints, folders

OLD = Path(__file__).parents[1] / "fixtures" / "0.1.0"
CASES = json.loads((OLD / "expected.json").read_text())
NOISY = CASES.pop("noisy")
FINISHED = ["run", "sweep", "comparison", "tuned-comparison"]
DEFAULTS = [json.loads(line) for line in (OLD / "defaults.jsonl").read_text().splitlines()]
UNSTEADY = {"difference", "format_version", "train_seconds", "search_seconds", "run", "fair", "fair_mean"}
"""A best run that is trained only now is named by the digest of today. That release had no fair scores."""


@pytest.fixture(autouse=True)
def work(trainer):
    shutil.copytree(OLD / "work", ".", dirs_exist_ok=True)
    Path("study.db").write_bytes(gzip.decompress((OLD / "study.db.gz").read_bytes()))


@pytest.fixture
def steps(monkeypatch):
    """A fit's name for each epoch that it trains."""
    names, record = [], Fit.record

    def counted(fit, *arguments):
        names.append(fit.spec.name)
        record(fit, *arguments)

    monkeypatch.setattr(Fit, "record", counted)
    return names


def printed(text):
    return json.loads(text, object_hook=lambda table: {k: x for k, x in table.items() if k not in UNSTEADY})


def files(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def assert_predicts_as_it_did(trainer, name):
    trainer("predict", CASES[name]["folder"], "--store", "store")
    then = pd.read_csv(OLD / "predictions" / f"{name}.csv")
    pd.testing.assert_frame_equal(pd.read_csv("predictions.csv"), then, atol=1e-5)


@pytest.mark.parametrize("name", CASES)
def test_repeating_its_command_ends_where_that_release_did(trainer, steps, name):
    case, before = CASES[name], set(Path().glob("*/*"))
    for new_trials in (case["new_trials"], 0):  # the second time, the folder has been brought forward
        result = trainer(*case["command"].split())
        assert printed(result.stdout) == printed(json.dumps(case["printed"]))
        assert result.stderr.count("Trial ") == new_trials
        if name in ("unfinished-run", "unfinished-plus"):  # or it would start the next run
            assert steps == ["split-1-seed-0"] * 7
            break
        assert bool(steps) == bool(new_trials)
        steps.clear()
    assert set(Path().glob("*/*")) == before
    assert_predicts_as_it_did(trainer, name)


def test_a_run_with_dropout_goes_on_from_where_it_was_with_other_masks(trainer, steps):
    curves = Path(NOISY["folder"], "metrics.csv")
    before = pd.read_csv(curves)
    now = printed(trainer(*NOISY["command"].split()).stdout)
    assert steps == ["split-1-seed-0"] * 7
    assert now["fits"][0] == NOISY["printed"]["fits"][0]
    after = pd.read_csv(curves)
    pd.testing.assert_frame_equal(after[: len(before)], before)
    assert after.val_loss.iloc[-1] < after.val_loss[len(before)] < before.val_loss.iloc[-1]


@pytest.mark.parametrize("name", ["sweep", "unfinished-sweep", "database"])
def test_a_sweep_keeps_its_trials_when_it_is_moved_and_extended(trainer, name):
    case = CASES[name]
    Path(case["folder"]).rename("moved")
    result = trainer(*case["command"].split(), "--out", "moved", "--trials", 4)
    studies = 2 if name == "database" else 1
    assert result.stderr.count("Trial ") == case["new_trials"] + studies
    assert len(pd.read_csv("moved/trials.csv")) == 4 * studies


@pytest.mark.parametrize("name", FINISHED)
def test_a_read_only_folder_predicts_and_reports(trainer, name):
    folder = Path(CASES[name]["folder"])
    before, paths = files(folder), [folder, *folder.rglob("*")]
    for path in paths:
        path.chmod(0o555)
    try:
        assert_predicts_as_it_did(trainer, name)
        trainer("report", folder, "--store", "store")
    finally:
        for path in paths:
            path.chmod(0o755)
    assert files(folder) == before  # root may write whatever the mode is
    assert "label_smoothing" in Path("report.html").read_text()


def test_what_was_left_out_does_not_follow_todays_defaults(monkeypatch):
    class Later(model_type("ppgnn").settings_type):
        normalize: str = "rows"
        label_smoothing: float = 0.1
        consistency: float = 0.1
        knot_penalty: float = 0.1

    monkeypatch.setattr(model_type("ppgnn"), "settings_type", Later)
    run = Path(CASES["unfinished-run"]["folder"])
    then = {"normalize": "none", "label_smoothing": 0, "consistency": 0, "knot_penalty": 0}
    assert not then.keys() & json.loads((run / "config.json").read_text())["settings"].keys()
    assert Config.read(run / "config.json").settings.items() >= then.items()
    assert checkpoints.read_all(run)[0].spec.settings.model_dump().items() >= then.items()


@pytest.mark.parametrize("old", DEFAULTS, ids=lambda old: old["config"]["model"])
def test_each_models_configuration_is_read_whole_and_recognised(old):
    Path("config.json").write_text(json.dumps(old["config"]))
    today = complete(open_store("store"), Config(old["config"]["model"]).as_it_was())
    assert Config.read(Path("config.json")) == today
    assert old["digest"] in folders.digests(today)


def test_a_users_own_file_gains_no_settings():
    Path("mine.json").write_text('{"format_version": 1, "settings": {"hidden": 8}}')
    assert Config.read(Path("mine.json")).settings == {"hidden": 8}


@pytest.mark.parametrize(
    ("name", "change"),
    [("unfinished-run", "consistency=0.1"), ("run", "normalize=none"), ("comparison", "normalize=none")],
)
def test_other_settings_are_not_taken_for_it(trainer, name, change):
    command = (*CASES[name]["command"].split(), "--set", change, "--out", CASES[name]["folder"])
    assert "differs in its configuration" in trainer(*command, fails=True)


def test_every_setting_is_stored_now_and_a_number_has_one_spelling(trainer):
    command = ("run", "--store", "store", "--model", "mlp", "--epochs", 1, "--out", "new", "--set")
    trainer(*command, "dropout=0")
    config = json.loads(Path("new/config.json").read_text())
    assert (config["format_version"], config["settings"].keys()) == (2, Settings.model_fields.keys())
    assert rb"\"consistency\": 0.0" in next(Path("new/checkpoints").iterdir()).read_bytes()
    assert "already holds this run" in trainer(*command, "dropout=0.0").stderr


def test_a_host_without_the_folder_joins_the_study(trainer):
    case = CASES["database"]
    shutil.rmtree(case["folder"])
    for _ in range(2):
        result = trainer(*case["command"].split(), "--out", "elsewhere")
        assert printed(result.stdout)["fits"] == printed(json.dumps(case["printed"]))["fits"]


FORMER = ("--set", "deep=0", "--set", "labels=0")
SHORT = ("--store", "store", "--epochs", 1, "--splits", 0, "--json")


@pytest.mark.parametrize("storage", [(), ("--storage", "sqlite:///study.db")])
def test_a_sweep_that_asked_for_the_former_defaults_is_not_taken_for_the_default(trainer, storage):
    command = ("sweep", *SHORT, "--trials", 1, *storage)
    assert printed(trainer(*command, *FORMER).stdout)["out"] != printed(trainer(*command).stdout)["out"]


def test_nor_is_such_a_run(trainer):
    out = Path(printed(trainer("run", *SHORT, *FORMER).stdout)["out"])
    assert "differs in its configuration" in trainer("run", *SHORT, "--out", out, fails=True)
    (out / "result.json").unlink()
    assert Path(printed(trainer("run", *SHORT).stdout)["out"]) != out
