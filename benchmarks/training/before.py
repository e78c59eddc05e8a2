"""This checkout beside one of release 0.1.0, in turns: epochs of some models, and a whole sweep.

    git archive a373197 --prefix=old/ | tar -x
    python -m benchmarks.training.before old STORES [--case cora,clenshaw,10,1024] [--sweep]

STORES holds GRAPH.zarr. A case is a graph, a model, a number of splits and k. Both sides train the model as
it was in that release. The exit status is 1 if a target is missed.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import click

from benchmarks.provenance import ROOT, caption, provenance
from eigen_trainer.config.migration import former_defaults

TARGETS = {"ogbn-arxiv,ppgnn,1,1024": 1.7, "cora,clenshaw,10,0": 1.5, "squirrel,clenshaw,10,0": 1.5}
SWEEP_TARGET, ROUNDS = 1.5, 2
TIMER = """
import functools, json, sys
from benchmarks.training import epoch
getattr(epoch, "set_up_for_training", int)()
cpu = epoch.Placement.named("cpu")
problem = functools.lru_cache(1)(lambda store, k: epoch.Problem(epoch.open_store(store), cpu, k))
for store, model, splits, k, settings in map(json.loads, sys.stdin):
    kind = epoch.MODELS[model].settings_type
    epoch.MODELS[model].settings_type = functools.partial(kind, **settings)
    print(epoch.ours(problem(store, k), splits, 0.7, model), flush=True)
    epoch.MODELS[model].settings_type = kind
"""


def started(checkout: Path, *arguments: str) -> subprocess.Popen:
    path = os.pathsep.join(str(each) for each in (checkout, checkout / "storage", checkout / "trainer"))
    environment = os.environ | {"PYTHONPATH": path if checkout == ROOT else str(checkout)}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    return subprocess.Popen(
        [sys.executable, "-c", *arguments], cwd=checkout, env=environment, text=True, **pipes
    )


def epoch_seconds(timer: subprocess.Popen, *case: object) -> float:
    print(json.dumps(case), file=timer.stdin, flush=True)
    return float(timer.stdout.readline())


def sweep_seconds(checkout: Path, package: str, store: Path) -> float:
    with tempfile.TemporaryDirectory() as out:
        options = ["--store", str(store), "--model", "ppgnn", "--device", "cpu", "--out", out, "--json"]
        begun = time.perf_counter()
        result = json.load(
            started(checkout, f"from {package}.cli import main; main()", "sweep", *options).stdout
        )
        seconds = time.perf_counter() - begun
        epochs = sum(
            int(line.split(",")[-2]) for line in Path(out, "trials.csv").read_text().splitlines()[1:]
        )
    print(f"{package}: {seconds:.0f} s, {epochs:,} epochs, {result['trials']}")
    return seconds


@click.command(help=__doc__)
@click.argument("old", type=click.Path(exists=True, resolve_path=True, path_type=Path))
@click.argument("stores", type=click.Path(exists=True, resolve_path=True, path_type=Path))
@click.option("--case", "cases", multiple=True, help="[default: those with a target]")
@click.option("--sweep", is_flag=True, help="Time 20 trials of ppgnn on Cora instead.")
def main(old: Path, stores: Path, cases: list[str], sweep: bool) -> None:
    print(caption(provenance()))
    if sweep:
        store = stores / "cora.zarr"
        gain = sweep_seconds(old, "trainer", store) / sweep_seconds(ROOT, "eigen_trainer", store)
        print(f"{gain:.2f}×")
        sys.exit(gain < SWEEP_TARGET)
    missed = []
    with started(old, TIMER) as then, started(ROOT, TIMER) as now:
        print("\n| Case | 0.1.0, ms | Now, ms | Gain |\n|---|--:|--:|--:|")
        for case in cases or TARGETS:
            graph, model, splits, k = case.split(",")
            same = str(stores / f"{graph}.zarr"), model, int(splits), int(k)
            turns = [
                (epoch_seconds(then, *same, {}), epoch_seconds(now, *same, former_defaults(model)))
                for _ in range(ROUNDS)
            ]
            before, after = map(min, zip(*turns, strict=True))
            print(f"| {case} | {1e3 * before:.1f} | {1e3 * after:.1f} | {before / after:.2f}× |", flush=True)
            missed += [case] if before / after < TARGETS.get(case, 0.95) else []
    if missed:
        sys.exit("Missed: " + "; ".join(missed))


if __name__ == "__main__":
    main()
