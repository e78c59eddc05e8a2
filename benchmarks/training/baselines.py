"""One epoch (a step and an evaluation) of ClenshawGCN and the polynomial baselines, beside plain PyG.

    python -m benchmarks.training.baselines cora.zarr squirrel.zarr [--model clenshaw]

Figures are medians per split, with default settings. Gains are over the faster of the two peers. The exit
status is 1 if a run on all splits is less than 3× faster.
"""

import sys
from pathlib import Path

import click

from benchmarks.training.epoch import ours, peer
from benchmarks.training.plain import PEERS
from eigen_storage.store import open_store
from eigen_storage.system.process import set_up_for_training
from eigen_trainer.data.problem import Problem
from eigen_trainer.fitting.fit import FitSpec
from eigen_trainer.models import MODELS
from eigen_trainer.ops.placement import Placement

TARGET = 3


@click.command(help=__doc__)
@click.argument("stores", type=Path, nargs=-1, required=True)
@click.option("--model", "names", type=click.Choice(list(PEERS)), multiple=True, default=list(PEERS))
@click.option("--seconds", default=0.5, help="How long to time each figure.")
def main(stores: list[Path], names: list[str], seconds: float) -> None:
    set_up_for_training()  # as the command does, and for the peers too
    print("| Graph | Model | PyG, ms | PyG CSR, ms | All splits, ms | One split, ms | Gain | Gain of one |")
    print("|---|---|--:|--:|--:|--:|--:|--:|")
    missed = []
    for store in map(open_store, stores):
        graph, problem = store.graph, Problem(store, Placement.named("cpu"), 0)
        for name in names:
            own = [ours(problem, splits, seconds, name) for splits in (len(graph.splits), 1)]
            model = FitSpec(name, MODELS[name].settings_type(), 0, 0).build(problem)
            peers = [peer(PEERS[name](model, csr), seconds) for csr in (False, True)]
            times = [f"{1e3 * each:.1f}" for each in (*peers, *own)]
            gains = [f"{min(peers) / each:.1f}×" for each in own]
            print("|", " | ".join([graph.name, name, *times, *gains]), "|", flush=True)
            if min(peers) < TARGET * own[0]:
                missed.append(f"{name} on {graph.name}")
    if missed:
        sys.exit(f"Less than {TARGET}× faster: {', '.join(missed)}")


if __name__ == "__main__":
    main()
