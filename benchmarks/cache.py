"""Whole `eigen-service compute` commands: cache hits, and an extension against a fresh solve.

    python -m benchmarks.cache hit STORE [--data-root DIR]     STORE holds the data set's spectrum already
    python -m benchmarks.cache extend DATASET --k 1024 [--data-root DIR]

Exits with 1 if a target is missed.
"""

import json
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import click

from eigen_service.cli.options import data_root
from eigen_storage.cache import open_cache
from eigen_storage.store import open_store

HIT_TARGETS = {"ogbn-arxiv": 5.0, "cora": 1.5}
EXTENSION_TARGET = 0.75


def timed_compute(dataset: str, k: int, folder: Path, root: Path | None, expected: str) -> float:
    out = folder / "eig.zarr"
    command = [Path(sys.executable).with_name("eigen-service"), "compute", "--json", "--dataset", dataset]
    command += ["--k", str(k), "--out", out, "--cache", folder / "cache"]
    started = time.perf_counter()
    printed = subprocess.check_output([*command, *(["--data-root", root] if root else [])])
    seconds = time.perf_counter() - started
    if (status := json.loads(printed)["cache"]) != expected:
        raise click.ClickException(f"Expected a {expected}, and got a {status}.")
    shutil.rmtree(out)
    return seconds


@click.group(help=__doc__)
def main() -> None:
    pass


@main.command()
@click.argument("store")
@click.option("--runs", default=5)
@data_root
def hit(store: str, runs: int, data_root: Path | None) -> None:
    seed = open_store(store)
    name, k = seed.graph.name, seed.spectrum.k
    with tempfile.TemporaryDirectory() as folder:
        open_cache(Path(folder, "cache")).add(seed.graph, seed.spectrum, {"solve_seconds": 0})
        subprocess.run(["sync", "-f", folder], check=True)
        times = [timed_compute(name, k, Path(folder), data_root, "hit") for _ in range(runs)]
    median = statistics.median(times)
    click.echo(f"{name}, k={k}: median {median:.2f} s of {', '.join(f'{each:.2f}' for each in times)}")
    sys.exit(median >= HIT_TARGETS.get(name, float("inf")))


@main.command()
@click.argument("dataset")
@click.option("--k", default=1024)
@data_root
def extend(dataset: str, k: int, data_root: Path | None) -> None:
    with tempfile.TemporaryDirectory() as folder:
        half = timed_compute(dataset, k // 2, Path(folder), data_root, "miss")
        extended = timed_compute(dataset, k, Path(folder), data_root, "extended")
    with tempfile.TemporaryDirectory() as folder:
        fresh = timed_compute(dataset, k, Path(folder), data_root, "miss")
    click.echo(
        f"{dataset}: k={k // 2} in {half:.1f} s, extended to k={k} in {extended:.1f} s, "
        f"fresh in {fresh:.1f} s: {extended / fresh:.0%}"
    )
    sys.exit(extended / fresh > EXTENSION_TARGET)


if __name__ == "__main__":
    main()
