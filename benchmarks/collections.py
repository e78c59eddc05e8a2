"""`eigenpairs_each` and our transform on molecules, beside a loop over LAPACK and PyG's transform.

python -m benchmarks.collections FOLDER [--every N] [--only NAME]

FOLDER has peptides.npz (`num_nodes`, `num_edges`, `edges`) and MUTAG/ in the TUDataset layout. Results are
compared with dense LAPACK on the graphs that the loop solves. Exits with 1 if a target is missed.
"""

import statistics
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import click
import numpy as np
import torch
from threadpoolctl import threadpool_limits
from torch_geometric import transforms
from torch_geometric.data import Batch, Data

from eigen_service import AddLaplacianEigenvectorPE, eigenpairs_each
from eigen_service.runtime.cores import thread_count

K = 10
EACH, OURS = "eigenpairs_each, empty cache", "our transform"
TARGETS = {"peptides": {"loop": 5, "PyG": 8}, "MUTAG": {"loop": 2}}


def peptides(folder: Path) -> list[Data]:
    with np.load(folder / "peptides.npz") as file:
        parts = np.split(file["edges"].astype(np.int64), np.cumsum(file["num_edges"])[:-1])
        return [
            Data(edge_index=torch.from_numpy(np.hstack([edges.T, edges.T[::-1]])), num_nodes=nodes)
            for edges, nodes in zip(parts, file["num_nodes"].tolist(), strict=True)
        ]


def mutag(folder: Path) -> list[Data]:
    edges = np.loadtxt(folder / "MUTAG/MUTAG_A.txt", np.int64, delimiter=",") - 1
    owners = np.loadtxt(folder / "MUTAG/MUTAG_graph_indicator.txt", np.int64)
    graphs = np.unique(owners, return_index=True, return_counts=True)
    return [
        Data(edge_index=torch.tensor(edges[owners[edges[:, 0]] == graph].T - first), num_nodes=int(nodes))
        for graph, first, nodes in zip(*graphs, strict=True)
    ]


def lapack(data: Data) -> tuple[np.ndarray, np.ndarray]:
    """The whole spectrum of `gcn`, with no checks."""
    matrix = np.eye(data.num_nodes)
    source, target = data.edge_index.numpy()
    matrix[source, target] = 1
    scale = matrix.sum(axis=1) ** -0.5
    return np.linalg.eigh(scale[:, None] * matrix * scale)


def loop(graphs: Sequence[Data]) -> None:
    for data in graphs:
        lapack(data)


def threaded_loop(graphs: Sequence[Data]) -> None:
    threads = thread_count()
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(loop, (graphs[first::threads] for first in range(threads))))


def applying(transform: Callable[[Data], Data]) -> Callable[[Sequence[Data]], object]:
    return lambda graphs: [transform(data) for data in graphs]


def seconds(work: Callable[..., object], graphs: object, **arguments: object) -> float:
    started = time.perf_counter()
    work(graphs, **arguments)
    return time.perf_counter() - started


def one_round(graphs: list[Data], batch: Batch, every: int) -> dict[str, float]:
    """What goes graph by graph is timed on a sample, and scaled up."""
    sample, times = graphs[::every], {}
    with tempfile.TemporaryDirectory() as cache:
        times[EACH] = seconds(eigenpairs_each, graphs, k=K, cache=cache)
        times["eigenpairs_each, again"] = seconds(eigenpairs_each, graphs, k=K, cache=cache)
    for name, given, arguments in (
        ("a Batch", batch, {}),
        ("the Laplacian's bottom", graphs, {"operator": "laplacian", "end": "bottom"}),
    ):
        times[f"eigenpairs_each, {name}, no cache"] = seconds(
            eigenpairs_each, given, k=K, cache=False, **arguments
        )
    for name, work, blas in (
        ("loop, one BLAS thread", loop, 1),
        ("loop, all BLAS threads", loop, None),
        ("a pool of threads over that loop", threaded_loop, 1),
        (OURS, applying(AddLaplacianEigenvectorPE(K)), None),
        ("PyG, is_undirected=True", applying(transforms.AddLaplacianEigenvectorPE(K, is_undirected=True)), 1),
    ):
        with threadpool_limits(blas, "blas"), warnings.catch_warnings(action="ignore"):
            # PyG's transform has no (n, k) result for the smallest graphs.
            taken = [data for data in sample if data.num_nodes > K or "PyG" not in name]
            times[name] = seconds(work, taken) * len(graphs) / len(taken)
    return times


def largest_errors(graphs: list[Data], every: int) -> tuple[float, float]:
    """Of a value, and of a vector: its part in LAPACK's vectors for values 1e-6 or more away."""
    errors = []
    for data, found in zip(graphs[::every], eigenpairs_each(graphs, K, cache=False)[::every], strict=True):
        values, vectors = lapack(data)
        for end, expected in ((found.top, values[::-1]), (found.bottom, values)):
            stray = (vectors.T @ end.vectors) * (np.abs(values[:, None] - end.values) >= 1e-6)
            errors.append(
                (np.abs(end.values - expected[: len(end.values)]).max(), np.linalg.norm(stray, axis=0).max())
            )
    return tuple(np.max(errors, axis=0))


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(exists=True, path_type=Path))
@click.option("--every", default=1, help="Give the loops and transforms every N-th peptide, and scale up.")
@click.option("--only", type=click.Choice(list(TARGETS)))
def main(folder: Path, every: int, only: str | None) -> None:
    missed = False
    for name, read, rounds, step in (("peptides", peptides, 3, every), ("MUTAG", mutag, 25, 1)):
        if only not in (None, name):
            continue
        graphs = read(folder)
        first = seconds(eigenpairs_each, graphs[:100], k=K, cache=False)
        batch = Batch.from_data_list(graphs)
        each = [one_round(graphs, batch, step) for _ in range(rounds)]
        times = {row: statistics.median(times[row] for times in each) for row in each[0]}
        click.echo(f"\n| {name}, k={K}, median of {rounds} | Seconds |\n|---|--:|")
        for row, taken in (times | {"the first call, on 100 graphs": first}).items():
            click.echo(f"| {row} | {taken:.3g} |")
        best = {peer: min(times[row] for row in times if row.startswith(peer)) for peer in ("loop", "PyG")}
        ratios = [(f"{peer} / each", best[peer] / times[EACH], goal) for peer, goal in TARGETS[name].items()]
        for label, ratio, target in (*ratios, ("PyG / our transform", best["PyG"] / times[OURS], 1)):
            click.echo(f"{label}: {ratio:.2f} (target {target})")
            missed |= ratio < target
        value, vector = largest_errors(graphs, step)
        click.echo(f"Largest difference from LAPACK: {value:.1e} in a value, {vector:.1e} in a vector")
        missed |= value > 1e-7 or vector > 1e-4
    sys.exit(int(missed))


if __name__ == "__main__":
    main()
