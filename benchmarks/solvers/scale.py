"""Large graphs, growth with size, and a memory limit: `python -m benchmarks.solvers.scale --help`."""

import sys
import tempfile
from functools import partial
from pathlib import Path

import click
import scipy.sparse as sp

from benchmarks.solvers.graphs import communities, mesh, source_options
from benchmarks.solvers.watch import watch
from eigen_storage.store import open_store

PRODUCTS = 2_449_029, 61_859_140
TENTH = PRODUCTS[0] // 10, PRODUCTS[1] // 10
SYNTHETIC = {
    "products/10": partial(communities, *TENTH),
    "products": partial(communities, *PRODUCTS),
    "even products/10": partial(communities, *TENTH, spread=0),
    "mesh/10": partial(mesh, 100_000),
    "mesh": partial(mesh, 1_000_000),
}
CASES = ("road-NE", *SYNTHETIC, "arxiv in 2GB")


@click.command(help="Time the whole `compute` command, and read its peak memory.")
@click.option("--data", type=click.Path(exists=True, path_type=Path), required=True, help="The real graphs.")
@click.option("--case", "cases", type=click.Choice(CASES), multiple=True, default=CASES)
def main(data: Path, cases: list[str]) -> None:
    program = str(Path(sys.executable).with_name("eigen-service"))
    for case in cases:
        with tempfile.TemporaryDirectory() as folder:
            out = Path(folder, "eig.zarr")
            run = watch(
                [program, "compute", *_options(case, data, Path(folder)), "--no-cache", "--out", str(out)]
            )
            about = open_store(out).summary()
        click.echo(
            f"{case}: {about['nodes']:,} nodes, {about['edges']:,} edges, k={about['k']}: "
            f"{run.seconds:.1f} s (solve {about['provenance']['solve_seconds']:.1f} s), "
            f"peak {run.peak / 1e9:.2f} GB, {'+'.join(about['solvers'])}"
        )


def _options(case: str, data: Path, folder: Path) -> list[str]:
    if case == "road-NE":
        return ["--edges", str(data / "graphs/road-NE/NE.gr.xz"), "--k", "64"]
    if case == "arxiv in 2GB":
        return [*source_options("ogbn-arxiv", data), "--k", "1024", "--memory", "2GB"]
    graph = SYNTHETIC[case]()
    sp.save_npz(
        folder / "synthetic.npz", sp.triu(graph.adjacency, format="csr").astype(bool), compressed=False
    )
    return ["--edges", str(folder / "synthetic.npz"), "--k", "64"]


if __name__ == "__main__":
    main()
