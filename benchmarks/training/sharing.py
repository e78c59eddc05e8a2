"""Whether the workers of a sweep hold one copy of U between them. Linux only.

    python -m benchmarks.training.sharing ogbn-arxiv.zarr

Proportional set size (PSS) divides each page among the processes that map it, so shared pages add up to
one copy. The exit status is 1 if they add up to more.
"""

import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import click
import psutil

from benchmarks.training.sweep import TRAINER
from eigen_storage.store import open_store

WORKERS = 2


class Usage(NamedTuple):
    """Bytes, of one process."""

    u_resident: int
    u_proportional: int
    anonymous: int

    @classmethod
    def of(cls, process: psutil.Process, store: Path) -> Usage:
        maps = process.memory_maps()
        u = [each for each in maps if each.path.startswith(f"{store}/") and "/vectors/" in each.path]
        return cls(sum(m.rss for m in u), sum(m.pss for m in u), sum(m.anonymous for m in maps))


@click.command(help=__doc__)
@click.argument("store", type=Path)
def main(store: Path) -> None:
    store, spectrum = store.resolve(), open_store(store).spectrum
    size = sum(
        end.vectors.shape[0] * len(end.values) * end.vectors.dtype.itemsize for end in spectrum.ends.values()
    )
    samples = []
    with tempfile.TemporaryDirectory() as out:
        command = ["sweep", "--store", store, "--k", spectrum.k, "--epochs", 3, "--device", "cpu"]
        command += ["--model", "ppgnn", "--jobs", WORKERS, "--trials", WORKERS, "--out", out]
        with psutil.Popen([*TRAINER, *map(str, command)], stdout=subprocess.DEVNULL) as sweep:
            while sweep.poll() is None:
                time.sleep(0.5)
                with suppress(psutil.Error):
                    usages = [Usage.of(child, store) for child in sweep.children()]
                    if len(busy := [each for each in usages if each.u_resident >= 0.99 * size]) == WORKERS:
                        samples.append(busy)
    if not samples:
        sys.exit("The workers never had all of U mapped at the same time.")
    print(f"U: {size / 1e9:.2f} GB")
    for number, usage in enumerate(max(samples, key=lambda busy: sum(each.anonymous for each in busy))):
        resident, proportional, anonymous = (f"{each / 1e9:.2f} GB" for each in usage)
        print(f"Worker {number}: U resident {resident}, U PSS {proportional}, private memory {anonymous}")
    copies = max(sum(each.u_proportional for each in busy) for busy in samples) / size
    print(f"Copies of U: {copies:.2f}")
    if copies > 1.05:
        sys.exit("Missed: one copy of U")


if __name__ == "__main__":
    main()
