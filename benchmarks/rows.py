"""Random rows of a warm store's top end, beside the same matrix in one `numpy.memmap`.

    python -m benchmarks.rows ogbn-arxiv.zarr

The exit status is 1 if the store takes more than twice as long.
"""

import sys
import tempfile
import time
from pathlib import Path

import click
import numpy as np

from benchmarks.provenance import caption, provenance
from eigen_storage.store import open_store

ROWS, BATCHES, TARGET = 1024, 300, 2


@click.command(help=__doc__)
@click.argument("store", type=Path)
def main(store: Path) -> None:
    vectors, random = open_store(store).spectrum.top.vectors, np.random.default_rng(0)
    times = np.empty((2 * BATCHES, 2))
    with tempfile.NamedTemporaryFile() as file:
        vectors[:, :].tofile(file.name)
        flat = np.memmap(file.name, vectors.dtype, "r", shape=vectors.shape)
        for batch, side in np.ndindex(times.shape):
            rows, started = random.integers(len(flat), size=ROWS), time.perf_counter()
            (vectors, flat)[side][rows]
            times[batch, side] = time.perf_counter() - started
    ours, theirs = 1e3 * np.median(times[BATCHES:], axis=0)
    print(caption(provenance()))
    print(f"The store: {ours:.2f} ms. numpy.memmap: {theirs:.2f} ms. {ours / theirs:.2f}×")
    sys.exit(int(ours > TARGET * theirs))


if __name__ == "__main__":
    main()
