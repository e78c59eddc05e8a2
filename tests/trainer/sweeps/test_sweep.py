"""`trainer sweep`, with real processes, real Dask workers and a real database."""

import json
import os
import platform
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import optuna
import pandas as pd
import psutil
import pytest
from distributed import Client, LocalCluster
from hypothesis import given
from hypothesis import strategies as st
from optuna.trial import TrialState

from eigen_trainer.config.configuration import Config
from eigen_trainer.runs import folders
from eigen_trainer.sweeps import backends, cluster
from eigen_trainer.sweeps.space import search_space
from eigen_trainer.sweeps.study import Study, keeping_leases
from tests.programs import NO_FLOCK, forbid_flock, running, wait_until
from tests.trainer.oracles import communities, dense_store
from tests.workers import LIMIT, Deadly, map_more_than_the_limit, one_worker

COMMAND = [sys.executable, "-c", "from eigen_trainer.cli import main; main()"]
SCORES = ("val_mean", "test_mean", "test_std", "epochs", "fits")
LIGHT = ("--model", "ppgnn")
"""For tests of many epochs whose subject is not the model."""


@pytest.fixture
def options(store):
    return ["sweep", "--store", str(store.path), "--device", "cpu", "--epochs", "8", "--json"]


def trials(folder):
    return pd.read_csv(Path(folder, "trials.csv"))


def space_file(**space):
    Path("space.json").write_text(json.dumps(space))
    return "--space", "space.json"


@pytest.mark.parametrize("protocol", [[], ["--per-split"]])
def test_run_reproduces_the_best_trial(trainer, store, options, protocol):
    result = json.loads(trainer(*options, *protocol, "--trials", 5, "--set", "order=3").stdout)
    table = trials(result["out"])
    assert len(table) == result["trials"]["complete"] == (15 if protocol else 5)
    assert table.filter_lr[table.trial > 0].is_unique
    assert result["val_mean"] == pytest.approx(table.groupby("study").val_score.max().mean())

    again = trainer("run", "--store", store.path, "--config", result["config"], "--device", "cpu", "--json")
    assert [json.loads(again.stdout)[key] for key in SCORES] == [result[key] for key in SCORES]
    assert Config.read(Path(result["config"])).settings["order"] == 3
    trainer("predict", result["out"])
    assert len(pd.read_csv("predictions.csv")) == 120


def test_a_sweep_without_features_or_eigenpairs_resumes_and_repeats(trainer, lacking):
    options, model = lacking
    trainer("sweep", *options, "--trials", 1)
    swept = trainer("sweep", *options, "--trials", 2, "--json")
    result = json.loads(swept.stdout)
    assert (result["model"], result["trials"]["complete"], swept.stderr.count("Trial ")) == (model, 2, 1)
    assert ("k" in trials(result["out"])) == ("--k" not in options)
    assert (Config.read(Path(result["config"])).settings["k"] == 0) == ("--k" in options)
    again = json.loads(trainer("run", *options, "--config", result["config"], "--json").stdout)
    assert [again[key] for key in SCORES] == [result[key] for key in SCORES]


def test_trials_is_the_total_and_resuming_changes_no_trial(trainer, options):
    trainer(*options, "--trials", 13, "--together", 1, "--splits", 0, "--out", "at-once")
    for total, new in ((4, 4), (13, 9), (13, 0)):
        notices = trainer(
            *options, "--trials", total, "--together", 1, "--splits", 0, "--out", "stepwise"
        ).stderr
        assert notices.count("Trial ") == new
    assert "already holds this run" in notices  # so the test labels were not read again
    pd.testing.assert_frame_equal(trials("stepwise"), trials("at-once"))
    assert "differs in its protocol" in trainer(
        *options, "--splits", 0, "--per-split", "--out", "stepwise", fails=True
    )


def test_trials_side_by_side_score_as_they_do_alone(trainer, options):
    space = space_file(k={"low": 2, "high": 24}, hidden=[4, 16], lr={"low": 0.001, "high": 0.1, "log": True})
    for together in (1, 6):
        trainer(*options, *space, "--trials", 6, "--together", together, "--out", together)
    pd.testing.assert_frame_equal(trials("1"), trials("6"))
    assert trials("6").k.nunique() > 3


def test_test_labels_have_no_say_in_the_search(trainer, options, tmp_path):
    graph = communities(splits=1)
    wrong = np.where(graph.splits.test[0], (graph.labels + 1) % 3, graph.labels)
    for name, labels in (("true", graph.labels), ("wrong", wrong)):
        path = dense_store(tmp_path / name, replace(graph, labels=labels), 16).path
        trainer(*options, "--store", path, "--trials", 12, "--out", name)
    for file in ("trials.csv", "best.json"):
        assert Path("true", file).read_text() == Path("wrong", file).read_text()


def test_poor_trials_are_pruned_and_diverged_ones_fail_alone(trainer, options):
    space = space_file(lr=[1e-7, 0.02, 0.03, 1e30])
    common = (*options, *LIGHT, *space, "--splits", 0, "--epochs", 70, "--trials", 10, "--seed", 1)
    trainer(*common, "--out", "pruned")
    table = trials("pruned")
    assert set(table.state) == {"complete", "pruned", "failed"}
    assert (table[table.state == "pruned"].epochs_run == 50).all()
    assert ((table.state == "failed") == (table.lr == 1e30)).all()
    assert table.failure.dropna().str.contains("diverged at epoch 1").all()

    assert json.loads(trainer(*common, "--no-prune", "--out", "all").stdout)["trials"]["pruned"] == 0
    assert "Every trial" in trainer(*options, *space_file(lr=[1e30]), "--trials", 2, fails=True)


@pytest.mark.parametrize("storage", [[], ["--storage", "sqlite:///study.db"]], ids=["journal", "database"])
def test_a_killed_sweep_resumes_without_losing_a_finished_trial(trainer, options, storage):
    command = [
        *options,
        *LIGHT,
        *storage,
        "--epochs",
        "120",
        "--no-prune",
        "--trials",
        "6",
        "--splits",
        "0",
        "--out",
        "sweep",
    ]

    def study():
        kept = storage[1] if storage else backends.journal(Path("sweep"))
        return optuna.load_study(study_name=None, storage=kept).trials

    with subprocess.Popen([*COMMAND, *command], stderr=subprocess.PIPE, text=True) as process:
        assert any(line.startswith("Trial 1 ") for line in process.stderr)
        time.sleep(0.05)
        process.send_signal(signal.SIGKILL)
    before = study()
    finished = [trial for trial in before if trial.state.is_finished()]
    assert 2 <= len(finished) < 6
    if not storage:
        with Path("sweep", backends.JOURNAL).open("a") as file:
            file.write('{"op_code": 4, "wor')

    assert trainer(*command).stderr.count("Trial ") == 6 - len(finished)
    after = study()
    assert after[: len(finished)] == finished
    assert [trial.state for trial in after] == [TrialState.COMPLETE] * 6
    assert all(old.params.items() <= new.params.items() for old, new in zip(before, after, strict=False))


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("code", NO_FLOCK)
def test_a_sweep_runs_and_keeps_its_folder_without_flock(trainer, options, monkeypatch, code):
    forbid_flock(monkeypatch, code)
    trainer(*options, "--trials", 1, "--splits", 0, "--out", "sweep")
    with folders.claim(Path("sweep"), json.loads(Path("sweep", folders.MANIFEST).read_text())):
        assert "Another process" in trainer(*options, "--splits", 0, "--out", "sweep", fails=True)


def test_jobs_are_processes_on_loopback_that_map_the_store(trainer, store, options):
    command = [*options, "--trials", "6", "--together", "1"]
    mappers, addresses = set(), set()
    with subprocess.Popen(
        [*COMMAND, *command, "--jobs", "2", "--out", "two"], stdout=subprocess.PIPE
    ) as process:
        while process.poll() is None:
            time.sleep(0.1)
            try:
                for each in (psutil.Process(process.pid), *psutil.Process(process.pid).children()):
                    addresses |= {c.laddr.ip for c in each.net_connections() if c.status == "LISTEN"}
                    if any(f"{store.path}/top/vectors" in m.path for m in each.memory_maps()):
                        mappers.add(each.pid)
            except psutil.Error:  # it ended while we looked
                continue
    assert process.returncode == 0
    assert len(mappers - {process.pid}) == 2
    assert addresses == {"127.0.0.1"}
    trainer(*command, "--out", "one")
    pd.testing.assert_frame_equal(trials("two"), trials("one"))


def test_a_scheduler_is_used_and_left_running(trainer, options):
    balanced = (*options, "--trials", 1, "--split-protocol", "balanced", "--splits", 9)
    settings = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp://"}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, processes=False, **settings) as dask,
        Client(dask) as client,
    ):
        trainer(*options, "--trials", 4, "--scheduler", dask.scheduler_address, "--out", "there")
        assert all(client.run(lambda dask_worker: dask_worker.state.executed_count).values())
        trainer(*balanced, "--scheduler", dask.scheduler_address, "--out", "there-balanced")
    trainer(*options, "--trials", 4, "--out", "here")
    trainer(*balanced, "--out", "here-balanced")
    pd.testing.assert_frame_equal(trials("there"), trials("here"))
    pd.testing.assert_frame_equal(trials("there-balanced"), trials("here-balanced"))


@contextmanager
def sweeping(client, options, *more):
    """The command as a process of its own, once it has recorded a trial."""
    command = [*COMMAND, *options, "--together", 1, "--scheduler", client.scheduler.address, *more]
    with running(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        assert any(line.startswith("Trial 0 ") for line in process.stderr)
        yield process


def test_a_sweep_outlives_its_only_worker(trainer, options):
    common = (*LIGHT, "--trials", 4, "--epochs", 100, "--splits", 0, "--no-prune")
    with one_worker() as client, sweeping(client, options, *common, "--out", "there") as process:
        wait_until(lambda: any(client.processing().values()))
        os.kill(*client.run(os.getpid).values(), signal.SIGKILL)
        assert process.wait(120) == 0
    trainer(*options, *common, "--together", 1, "--out", "here")
    pd.testing.assert_frame_equal(trials("there"), trials("here"))


def test_a_trial_that_kills_every_worker_is_one_line(trainer, options, monkeypatch):
    monkeypatch.setattr(cluster, "MOST_DEATHS", 1)
    with one_worker() as client:
        client.register_plugin(Deadly())
        message = trainer(*options, "--scheduler", client.scheduler.address, fails=True)
    assert "keeps killing its worker" in message


def test_a_sweep_goes_on_when_more_is_mapped_than_a_worker_may_hold(trainer, options, tmp_path):
    endless = (*LIGHT, "--trials", 10**6)
    with one_worker(memory_limit=LIMIT) as client, sweeping(client, options, *endless) as process:
        before = client.run(os.getpid)
        assert client.submit(map_more_than_the_limit, tmp_path).result(60) in before.values()
        client.cluster.close()
        assert process.communicate(timeout=60)[1].splitlines()[-1] == f"Error: {cluster.GONE}"


def test_a_scheduler_without_workers_or_gone_is_one_line(trainer, options, monkeypatch):
    monkeypatch.setattr(cluster, "WORKER_WAIT_SECONDS", 0.2)
    with LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0") as dask:
        assert "no workers" in trainer(*options, "--scheduler", dask.scheduler_address, fails=True)
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.2)
    with socket.socket() as deaf:  # a port of our own that nothing listens on
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        assert "no Dask scheduler" in trainer(*options, "--scheduler", address, fails=True)


def test_sweeps_share_a_database_and_take_over_only_silent_trials(store, tmp_path):
    config = Config(splits=[0])
    space = search_space(store, config, None)
    with backends.database(f"sqlite:///{tmp_path}/study.db") as storage:
        mine, yours, third = (Study(storage, "shared", config, space, total=3) for _ in range(3))
        with keeping_leases([mine]):
            first = mine.take()
            assert [yours.take()[0], yours.take()[0], yours.take(), mine.take()] == [1, 2, None, None]
        assert third.take() == first  # given up on leaving the block
        assert third.take() is None

        # A container or a cloned machine can have this host's name, and processes that are not seen here.
        namesake = {"host": platform.node(), "pid": 2**22 + 1, "renewed": time.time()}
        storage.set_trial_user_attr(mine.trials()[2]._trial_id, "lease", namesake)
        assert third.take() is None

        elsewhere = {"host": f"not-{platform.node()}", "pid": os.getpid(), "renewed": time.time() - 121}
        storage.set_trial_user_attr(mine.trials()[2]._trial_id, "lease", elsewhere)
        assert third.take()[0] == 2


def test_a_second_host_finds_the_trials_of_the_first(trainer, options, monkeypatch):
    monkeypatch.setenv("EIGEN_STUDY_URL", "sqlite:///study.db?timeout=31337")
    first = trainer(*options, "--trials", 2, "--out", "first")
    second = trainer(*options, "--trials", 3, "--out", "second")
    assert second.stderr.count("Trial ") == 1
    pd.testing.assert_frame_equal(
        trials("second")[:2], trials("first"), check_dtype=False
    )  # CSV has 0.0 as 0
    written = b"".join(path.read_bytes() for path in Path().rglob("*") if path.is_file())
    assert b"timeout=31337" not in written + first.output.encode()


@pytest.mark.parametrize(
    "url",
    [
        "ann:hunter2@db/x",
        "nosuchsql://ann:hunter2@/x",
        "sqlite://ann:hunter2@/x",
        "sqlite:///no/x?key=hunter2",
    ],
)
@pytest.mark.filterwarnings("error")
def test_a_bad_database_url_is_not_quoted(trainer, options, url):
    message = trainer(*options, "--storage", url, fails=True)
    assert "--storage" in message
    assert "hunter2" not in message
    assert not list(Path().iterdir())


@given(st.text("pqrs%20:@/?", min_size=1))
def test_no_piece_of_a_password_survives(password):
    url = f"mysql://ann:{password}@db/x"
    assert not {*"pqr"} & {*backends.without_secrets(f"bad: {url[5:]}", url)}


def test_a_search_of_the_models_own_space_starts_from_its_defaults(trainer, store):
    common = ("--store", store.path, "--epochs", 5, "--splits", 0, "--json")
    swept, plain = trainer("sweep", *common, "--trials", 1), trainer("run", *common)
    assert json.loads(swept.stdout)["fits"] == json.loads(plain.stdout)["fits"]


def test_the_default_space_is_the_papers_within_the_store(store, tmp_path):
    whole = dense_store(tmp_path / "eig.zarr", communities(), 60)
    assert search_space(whole, Config("ppgnn"), None)["k"].choices == (256, 1024)
    space = search_space(store, Config("ppgnn", {"lr": 0.1}), None)
    assert space["k"].choices == (24,)
    assert space.keys() == {"dropout", "weight_decay", "hidden", "k", "bins", "degree", "eta_gpr"}


@pytest.mark.parametrize(
    ("space", "message"),
    [
        ({}, "nothing to search"),
        ({"hiden": [8]}, "Choose from: alpha,"),
        ({"metric": ["accuracy"]}, "no setting to search named 'metric'"),
        ({"hidden": []}, "list of choices"),
        ({"hidden": 8}, "list of choices"),
        ({"lr": {"min": 0.1, "max": 1}}, "low, high"),
        ({"dropout": [0.5, 1.5]}, "dropout must be"),
        ({"hidden": {"low": 1.5, "high": 8}}, "whole number"),
        ({"hidden": {"low": 2, "high": 8, "step": 0.5}}, "range for hidden"),
        ({"lr": {"low": 1, "high": 0.1}}, "range for lr"),
        ({"alpha": {"low": 0, "high": 1, "log": True}}, "range for alpha"),
        ({"init": {"low": "pagerank", "high": "random"}}, "range for init"),
        ({"k": [8, 64]}, "holds 24 pairs"),
    ],
)
def test_bad_spaces_get_one_line_and_write_nothing(trainer, options, space, message):
    assert message in trainer(*options, *space_file(**space), fails=True)
    assert not Path("sweeps").exists()
