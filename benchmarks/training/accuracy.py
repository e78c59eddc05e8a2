"""The accuracy of the paper's PP-GNN with default settings and k=1024, over every split.

    python -m benchmarks.training.accuracy cora.zarr chameleon.zarr squirrel.zarr

The exit status is 1 if a target is missed.
"""

import sys
import tempfile
from pathlib import Path

import click

from eigen_storage.store import open_store
from eigen_trainer.config.configuration import Config
from eigen_trainer.ops.placement import Placement
from eigen_trainer.runs.results import spread
from eigen_trainer.runs.run import run

TARGETS = {"cora": 0.87, "chameleon": 0.70}


@click.command(help=__doc__)
@click.argument("stores", type=Path, nargs=-1, required=True)
@click.option("--device", default="auto")
def main(stores: list[Path], device: str) -> None:
    print("Scores are means ± standard deviations over the splits.\n")
    print("| Graph | Validation, % | Test, % | Epochs | Seconds |\n|---|--:|--:|--:|--:|")
    missed = []
    for store in map(open_store, stores):
        with tempfile.TemporaryDirectory() as folder:
            result = run(store, Config("ppgnn", {"k": 1024}), Placement.named(device), Path(folder)).table()
        name = store.graph.name
        val, test = (spread(result[f"{x}_mean"], result[f"{x}_std"]) for x in ("val", "test"))
        print(
            f"| {name} | {val} | {test} | {result['epochs']:,} | {result['train_seconds']:.0f} |", flush=True
        )
        if result["test_mean"] < TARGETS.get(name, 0):
            missed.append(f"{TARGETS[name]:.0%} on {name}")
    if missed:
        sys.exit("Missed: " + "; ".join(missed))


if __name__ == "__main__":
    main()
