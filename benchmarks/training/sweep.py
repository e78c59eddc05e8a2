"""A 20-trial `trainer sweep` over every split, beside the same trials one at a time in plain PyG.

    python -m benchmarks.training.sweep cora.zarr [--jobs 2]

Our figure is the whole command, from start-up to the final run. PyG would take hours, so its figure is
extrapolated: a few epochs with each trial's settings are timed, and multiplied by the trial's epochs.

There are two such figures. In the first, every trial trains until it stops early, as in a plain loop; a
trial that we pruned is trained to its end on one split to estimate that. In the second, PyG is given our
pruning for nothing. The exit status is 1 if either is less than 30 times ours.
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import click
import pandas as pd

from benchmarks.training.peers import PlainPPGNN, epoch_seconds
from eigen_storage.store import Store, open_store
from eigen_trainer.data.problem import Problem
from eigen_trainer.fitting.fit import Fit, FitSpec
from eigen_trainer.fitting.loop import train
from eigen_trainer.models.ppgnn import PPGNNSettings
from eigen_trainer.ops.placement import Placement

TRAINER = [sys.executable, "-c", "from eigen_trainer.cli import main; main()"]
SAMPLED_EPOCHS = 5
TARGET = 30


def settings_of(trial: pd.Series) -> PPGNNSettings:
    return PPGNNSettings(**{name: trial[name] for name in PPGNNSettings.model_fields if name in trial})


def unpruned_epochs(store: Store, trials: pd.DataFrame) -> pd.Series:
    problem, splits = Problem(store, Placement.named("cpu"), int(trials.k.max())), len(store.graph.splits)
    pruned = trials[trials.state == "pruned"].iterrows()
    fits = {at: Fit(problem, FitSpec("ppgnn", settings_of(trial), at % splits, 0)) for at, trial in pruned}
    for _ in train(problem, list(fits.values())) if fits else ():
        pass
    return pd.Series({at: splits * fit.epochs for at, fit in fits.items()}).combine_first(trials.epochs_run)


@click.command(help=__doc__)
@click.argument("path", type=Path)
@click.option("--jobs", default=1)
def main(path: Path, jobs: int) -> None:
    with tempfile.TemporaryDirectory() as out:
        command = ["sweep", "--store", path, "--trials", 20, "--jobs", jobs, "--device", "cpu", "--out", out]
        command += ["--model", "ppgnn"]
        started = time.perf_counter()
        result = json.loads(subprocess.check_output([*TRAINER, *map(str, command), "--json"]))
        seconds = time.perf_counter() - started
        trials = pd.read_csv(Path(out, "trials.csv"))
    print(f"Ours: {seconds:.0f} s, of which {result['search_seconds']:.0f} s searching. {result['trials']}")
    print(f"Best: {result['val_mean']:.2%} on validation, {result['test_mean']:.2%} on test", flush=True)

    store = open_store(path)
    peers = (PlainPPGNN(store, settings_of(trial), csr=False) for _, trial in trials.iterrows())
    epoch = [statistics.median(epoch_seconds(peer, 0, SAMPLED_EPOCHS)) for peer in peers]
    missed = []
    for label, epochs in (("unpruned", unpruned_epochs(store, trials)), ("pruned alike", trials.epochs_run)):
        plain = (epochs * epoch).sum()
        print(
            f"PyG, {label}: {epochs.sum():,.0f} epochs, {plain:,.0f} s extrapolated, {plain / seconds:.1f}×"
        )
        if plain / seconds < TARGET:
            missed.append(f"{TARGET}× PyG, {label}")
    if missed:
        sys.exit("Missed: " + "; ".join(missed))


if __name__ == "__main__":
    main()
