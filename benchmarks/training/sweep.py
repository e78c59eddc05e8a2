"""A 20-trial `trainer sweep` over every split, beside the same trials one at a time in plain PyG.

    python -m benchmarks.training.sweep cora.zarr [--no-prune]

Our figure is the whole command, from start-up to the final run. PyG's would take hours, so it is
extrapolated: a few epochs of each trial's settings are timed, and multiplied by the epochs that the trial
took here. So PyG is pruned just as we are.

The exit status is 1 if the sweep is less than 30 times faster.
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import fields
from pathlib import Path

import click
import pandas as pd

from benchmarks.training.peers import PlainPPGNN, epoch_seconds
from storage.store import open_store
from trainer.models.ppgnn import PPGNNSettings

TRAINER = [sys.executable, "-c", "from trainer.cli import main; main()"]
SAMPLED_EPOCHS = 5


@click.command(help=__doc__)
@click.argument("store", type=Path)
@click.option("--no-prune", is_flag=True)
@click.option("--jobs", default=1)
def main(store: Path, no_prune: bool, jobs: int) -> None:
    with tempfile.TemporaryDirectory() as out:
        command = ["sweep", "--store", store, "--trials", 20, "--jobs", jobs, "--device", "cpu", "--out", out]
        started = time.perf_counter()
        output = subprocess.check_output([*TRAINER, *map(str, command), "--json", *["--no-prune"] * no_prune])
        seconds = time.perf_counter() - started
        trials = pd.read_csv(Path(out, "trials.csv")).to_dict("records")
    result, opened, plain = json.loads(output), open_store(store), 0.0
    for trial in trials:
        settings = {each.name: trial[each.name] for each in fields(PPGNNSettings) if each.name in trial}
        model = PlainPPGNN(opened, PPGNNSettings(**settings), csr=False)
        plain += trial["epochs_run"] * statistics.median(epoch_seconds(model, 0, SAMPLED_EPOCHS))
    print(f"Trials: {result['trials']}, {sum(trial['epochs_run'] for trial in trials):,} epochs")
    print(f"Best: {result['val_mean']:.2%} on validation, {result['test_mean']:.2%} ± {result['test_std']:.2%} on test")
    print(f"Ours: {seconds:.0f} s, of which {result['search_seconds']:.0f} s searching")
    print(f"Plain PyG, extrapolated: {plain:,.0f} s. Ratio: {plain / seconds:.1f}×")
    if plain / seconds < 30:
        sys.exit("Missed: 30× plain PyG")


if __name__ == "__main__":
    main()
