"""Our AddLaplacianEigenvectorPE beside PyG's, on Pubmed and on synthetic molecule-sized graphs.

python -m benchmarks.transform [--data-root DIR]

Exits with 1 if a target is missed against the faster of PyG's two modes.
"""

import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import click
import numpy as np
import torch
from torch_geometric import transforms
from torch_geometric.data import Data
from torch_geometric.utils import to_undirected

from eigen_service import AddLaplacianEigenvectorPE
from eigen_service.cli.options import data_root
from eigen_storage.datasets import load_dataset
from eigen_storage.records.graph import Graph

ROUNDS = 3
MOLECULES = 10_000
OURS = "ours, no cache"


def as_data(graph: Graph) -> Data:
    return Data(edge_index=torch.tensor(np.array(graph.adjacency.nonzero())).long(), num_nodes=graph.nodes)


def synthetic_molecules(count: int) -> list[Data]:
    """Branched chains of 10 to 37 nodes with up to three rings. One in twenty has a loose ion."""
    rng = np.random.default_rng(0)

    def molecule(atoms: int) -> Data:
        later = np.arange(1, atoms)
        chain = np.array([later, np.maximum(later - rng.geometric(0.6, atoms - 1), 0)])
        rings = rng.integers(atoms - 5, size=rng.integers(4)) + np.array([[0], [5]])
        edges = to_undirected(torch.from_numpy(np.hstack([chain, rings])))
        return Data(x=torch.ones(atoms + (rng.random() < 0.05), 1), edge_index=edges)

    return [molecule(atoms) for atoms in rng.integers(10, 38, count)]


def seconds(transform: Callable[[Data], Data], graphs: Sequence[Data]) -> float:
    started = time.perf_counter()
    for graph in graphs:
        transform(graph)
    return time.perf_counter() - started


def in_turns(batches: Sequence[Sequence[Data]], k: int) -> dict[str, list[float]]:
    """Each transform's time for each batch. They take turns, so that a slow spell falls on all of them."""
    contenders = {
        OURS: AddLaplacianEigenvectorPE(k, cache=False),
        "PyG, is_undirected=True": transforms.AddLaplacianEigenvectorPE(k, is_undirected=True),
        "PyG, default": transforms.AddLaplacianEigenvectorPE(k),
    }
    rounds = [[seconds(transform, batch) for transform in contenders.values()] for batch in batches]
    return dict(zip(contenders, map(list, zip(*rounds, strict=True)), strict=True))


def speed_up(title: str, times: dict[str, list[float]], summary: Callable[[list[float]], float]) -> float:
    for name, each in times.items():
        click.echo(f"| {title} | {name} | {summary(each):.2f} |")
    return min(summary(each) for name, each in times.items() if name != OURS) / summary(times[OURS])


@click.command(help=__doc__)
@data_root
def main(data_root: Path | None) -> None:
    click.echo("| Input | Transform | Seconds |\n|---|---|--:|")
    molecules = synthetic_molecules(MOLECULES)
    times = in_turns([molecules[start::20] for start in range(20)], 8)
    small = speed_up(f"{MOLECULES:,} synthetic molecules, k=8", times, sum)

    pubmed = [as_data(load_dataset("pubmed", data_root))]
    times = in_turns([pubmed] * ROUNDS, 64)
    large = speed_up("Pubmed, k=64", times, statistics.median)
    click.echo(f"| Pubmed, k=64 | ours, the first call of the process | {times[OURS][0]:.2f} |")
    with tempfile.TemporaryDirectory() as cache:
        _, *hits = (seconds(AddLaplacianEigenvectorPE(64, cache=cache), pubmed) for _ in range(1 + ROUNDS))
    click.echo(f"| Pubmed, k=64 | ours, a cache hit | {statistics.median(hits):.3f} |")
    click.echo(f"\nSpeed-up: {small:.2f} on the molecules (target 1), {large:.1f} on Pubmed (target 3)")
    sys.exit(small < 1 or large < 3)


if __name__ == "__main__":
    main()
