"""Time and peak memory of reading and normalising a synthetic edge list.

python -m benchmarks.reading --edges 60000000 [--kind numbers --kind text --kind weighted]
"""

import multiprocessing
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import click
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

KINDS = ("numbers", "text", "weighted")
EDGES_PER_NODE = 20
BATCH = 1_000_000
TARGET_EDGES, TARGET_SECONDS, TARGET_BYTES = 60_000_000, 60, 6e9


def write_edges(path: Path, edges: int, kind: str) -> None:
    """Uniformly random ends in no order, which is the worst case for the processor's caches."""
    rng = np.random.default_rng(0)
    with path.open("wb") as file:
        file.write(b"source,target,weight\n" if kind == "weighted" else b"source,target\n")
        for start in range(0, edges, BATCH):
            ends = rng.integers(max(edges // EDGES_PER_NODE, 2), size=(2, min(BATCH, edges - start)))
            columns = [pa.array(end).cast(pa.string()) for end in ends]
            if kind == "text":
                columns = [pc.binary_join_element_wise("user", column, "_") for column in columns]
            if kind == "weighted":  # a function of the ends, so that repeats agree
                columns.append(pa.array((ends.sum(axis=0) % 9999 + 1) / 1000))
            table = pa.table(columns, names=list(map(str, range(len(columns)))))
            pyarrow.csv.write_csv(
                table, file, pyarrow.csv.WriteOptions(include_header=False, quoting_style="none")
            )


def measure(path: Path) -> tuple[float, float]:
    """Seconds and peak bytes from the import to the normalised operator. Needs a process of its own."""
    started = time.perf_counter()
    from eigen_storage.readers import read_graph

    read_graph(path).operator("gcn")
    unit = 1 if sys.platform == "darwin" else 1024
    return time.perf_counter() - started, unit * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


@click.command(help=__doc__)
@click.option("--edges", type=click.IntRange(min=1), default=TARGET_EDGES, show_default=True)
@click.option(
    "--kind", "kinds", type=click.Choice(KINDS), multiple=True, default=KINDS[:1], show_default=True
)
def main(edges: int, kinds: tuple[str, ...]) -> None:
    missed = False
    for kind in kinds:
        with (
            tempfile.TemporaryDirectory() as folder,
            ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool,
        ):
            path = Path(folder) / "edges.csv"
            write_edges(path, edges, kind)
            seconds, peak = pool.submit(measure, path).result()
            size = path.stat().st_size
        click.echo(
            f"{kind:9} {edges:,} edges, {size / 1e9:.2f} GB file: {seconds:.1f} s, {peak / 1e9:.2f} GB"
        )
        missed |= edges <= TARGET_EDGES and (seconds > TARGET_SECONDS or peak > TARGET_BYTES)
    if missed:
        raise click.ClickException(f"The target is {TARGET_SECONDS} s and {TARGET_BYTES / 1e9:.0f} GB.")


if __name__ == "__main__":
    main()
