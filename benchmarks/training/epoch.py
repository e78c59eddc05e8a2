"""One epoch (a step and an evaluation) per split, beside the same model in stock torch, and in PyG.

    python -m benchmarks.training.epoch cora.zarr citeseer.zarr … [--device cuda]

Figures are medians after a warm-up. Ratios are for all splits side by side, unless they say one.
The exit status is 1 if a CPU target is missed.
"""

import statistics
import sys
import time
from itertools import pairwise
from pathlib import Path

import click

from benchmarks.provenance import caption, provenance
from benchmarks.training.peers import Peer, PlainPPGNN, epoch_seconds
from benchmarks.training.stock import StockPPGNN
from eigen_storage.store import open_store
from eigen_storage.system.process import set_up_for_training
from eigen_trainer.data.problem import Problem
from eigen_trainer.fitting.fit import Fit, FitSpec
from eigen_trainer.fitting.loop import train
from eigen_trainer.models import MODELS
from eigen_trainer.models.ppgnn import PPGNNSettings
from eigen_trainer.ops.placement import Placement

SMALL = {"cora", "citeseer", "chameleon", "squirrel", "pubmed"}
ENDLESS = 10**7


def ours(problem: Problem, count: int, seconds: float, model: str = "ppgnn") -> float:
    """Seconds per epoch and fit in the real loop, bookkeeping included."""
    settings = MODELS[model].settings_type(k=problem.k or None, epochs=ENDLESS, patience=ENDLESS)
    splits = len(problem.graph.splits)
    fits = [Fit(problem, FitSpec(model, settings, at % splits, at // splits)) for at in range(count)]
    marks: list[tuple[float, int]] = []
    for _ in train(problem, fits):
        marks.append((time.perf_counter(), sum(fit.epochs for fit in fits)))
        if len(marks) > 4 and marks[-1][0] - marks[1][0] > seconds:
            break
    return statistics.median((b[0] - a[0]) / (b[1] - a[1]) for a, b in pairwise(marks[1:]))


def peer(model: Peer, seconds: float) -> float:
    """A peer trains one split at a time, so its cost per split does not depend on their number."""
    times = epoch_seconds(model, 0, 3)
    if (more := int(seconds / times[-1]) - 3) > 0:
        times += epoch_seconds(model, 0, more)
    return statistics.median(times)


@click.command(help=__doc__)
@click.argument("stores", type=Path, nargs=-1, required=True)
@click.option("--k", default=1024)
@click.option("--device", default="cpu")
@click.option("--gpu-budget", type=float, help="GB of the card that U may take, to time streaming.")
@click.option("--no-cuda-graphs", is_flag=True)
@click.option("--seconds", default=2.0, help="How long to time each figure.")
def main(
    stores: list[Path], k: int, device: str, gpu_budget: float | None, no_cuda_graphs: bool, seconds: float
) -> None:
    set_up_for_training()  # as the command does, and for the peers too
    budget = None if gpu_budget is None else int(gpu_budget * 1e9)
    placement = Placement(Placement.named(device).device, budget=budget, graphs=not no_cuda_graphs)
    times = ["Stock torch", "PyG", "PyG with CSR", "Ours, all splits", "Ours, one split"]
    columns = [*(f"{each}, ms" for each in times), "vs stock torch", "One vs stock torch", "vs PyG"]
    print(f"{caption(provenance())}\n\n| Graph | {' | '.join(columns)} |\n|---|{'--:|' * len(columns)}")
    checks, gains = {}, []
    for store in map(open_store, stores):
        name, problem, splits = store.graph.name, Problem(store, placement, k), len(store.graph.splits)
        single = ours(problem, 1, seconds)
        batched = ours(problem, splits, seconds) if splits > 1 else single
        settings, where = PPGNNSettings(k=k), str(placement.device)
        stock = peer(StockPPGNN(store, settings, where), seconds)
        plain, csr = (peer(PlainPPGNN(store, settings, kind, where), seconds) for kind in (False, True))
        times = [f"{1e3 * each:.1f}" for each in (stock, plain, csr, batched, single)]
        ratios = [f"{each:.1f}×" for each in (stock / batched, stock / single, plain / batched)]
        print("|", " | ".join([name, *times, *ratios]), "|", flush=True)
        if name in SMALL:
            gains.append(plain / batched)
            checks[f"{name}: 8× stock torch"] = stock / batched >= 8
            checks[f"{name}: 10× PyG"] = plain / batched >= 10
            checks[f"{name}: 5× PyG with CSR"] = csr / batched >= 5
            checks[f"{name}: one split 5× PyG"] = plain / single >= 5
        elif name == "ogbn-arxiv":
            checks[f"{name}: 1.5× the faster peer"] = min(plain, csr) / batched >= 1.5
    if len(gains) == len(SMALL):
        print(f"Geometric mean over PyG: {statistics.geometric_mean(gains):.1f}×")
        checks["20× in geometric mean"] = statistics.geometric_mean(gains) >= 20
    if not placement.cuda and (missed := [target for target, met in checks.items() if not met]):
        sys.exit("Missed: " + "; ".join(missed))


if __name__ == "__main__":
    main()
