"""Time every command and API entry on a small and a large graph, and print a Markdown table.

python -m benchmarks.interfaces [--data-root DIR] [PATTERN...]

A pattern picks the entries whose names contain it. A command is timed once as a whole process. A Python entry
is timed on its second call, after the first has paid for imports.
"""

import itertools
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import click
import networkx as nx
import numpy as np
import torch
from torch_geometric import transforms

import eigen_service
import eigen_trainer
from benchmarks.training.growth import restricted
from benchmarks.transform import as_data
from eigen_service.cli.options import data_root
from eigen_storage.cache import open_cache
from eigen_storage.datasets import load_dataset
from eigen_storage.records.graph import Graph
from eigen_storage.store import write_store
from eigen_trainer.nn import ClenshawConv, PiecewiseFilter

GRAPHS = {"texas": 64, "pubmed": 256}
"""With the k of each."""
ENCODINGS = CHANNELS = 64
TRAINING = "--store {store} --splits 0,1 --epochs 20"
SAGE = "--model torch_geometric.nn:GraphSAGE --set hidden_channels=64 --set num_layers=2"


@dataclass
class TimedCall:
    """A graph, and what entries need of it. Each is made when it is first asked for, outside any timing."""

    name: str
    k: int
    folder: Path
    data_root: Path | None

    def __post_init__(self) -> None:
        self._numbers = itertools.count()

    def __getitem__(self, name: str) -> Any:
        return getattr(self, name)

    @property
    def new(self) -> Path:
        return self.folder / f"{self.name}-{next(self._numbers)}"

    @cached_property
    def graph(self) -> Graph:
        return load_dataset(self.name, self.data_root)

    @cached_property
    def spectrum(self) -> eigen_service.Eigenpairs:
        return eigen_service.eigenpairs(self.graph, self.k, cache=False)

    @cached_property
    def store(self) -> Path:
        write_store(path := self.new, self.graph, self.spectrum, provenance={}, overwrite=False)
        return path

    @property
    def cache(self) -> Path:
        """A cache of its own for each entry, with the spectrum in it."""
        open_cache(path := self.new).add(self.graph, self.spectrum, {"solve_seconds": 0})
        return path

    @cached_property
    def edges(self) -> np.ndarray:
        return np.array(self.graph.adjacency.nonzero())

    @cached_property
    def csv(self) -> Path:
        np.savetxt(path := self.new.with_suffix(".csv"), self.edges.T, "%d", ",", header="source,target")
        return path

    @cached_property
    def run(self) -> Path:
        eigen_trainer.fit(self.store, splits=[0, 1], epochs=20, out=(path := self.new))
        return path

    @cached_property
    def smaller_run(self) -> Path:
        graph, path = restricted(self.graph, np.arange(self.graph.nodes) % 10 > 0), self.new
        spectrum = eigen_service.eigenpairs(graph, self.k, cache=False)
        eigen_trainer.fit(graph, spectrum, splits=0, epochs=20, out=path)
        return path


Entry = Callable[[TimedCall], Callable[[], object]]
"""Prepares a case, and returns what is to be timed."""


def command(line: str) -> Entry:
    def prepare(case: TimedCall) -> Callable[[], object]:
        program, *words = (word.format_map(case) for word in line.split())
        settings = os.environ | {"EIGEN_DATA_ROOT": str(case.data_root or "")}
        arguments = [Path(sys.executable).with_name(program), *words]
        return partial(
            subprocess.run, arguments, cwd=case.folder, env=settings, check=True, capture_output=True
        )

    return prepare


def call(entry: Entry) -> Entry:
    def prepare(case: TimedCall) -> Callable[[], object]:
        (timed := entry(case))()
        return timed

    return prepare


def eigenpairs_of(kind: Callable[[TimedCall], Any], **options: Any) -> Entry:
    return call(lambda case: partial(eigen_service.eigenpairs, kind(case), case.k, cache=False, **options))


def transform(make: Callable[[TimedCall], Any]) -> Entry:
    return call(lambda case: partial(make(case), as_data(case.graph)))


def forward_and_backward(module: torch.nn.Module, case: TimedCall, *more: Any) -> Callable[[], object]:
    x = torch.randn(case.graph.nodes, CHANNELS, requires_grad=True)
    return lambda: module(x, *more).sum().backward()


def read_store(path: Path) -> object:
    store = eigen_service.open_store(path)
    return store.graph, [end.vectors[:, :] for end in store.spectrum.ends.values()]


def random_rows(case: TimedCall) -> Callable[[], object]:
    vectors = eigen_service.open_store(case.store).spectrum.top.vectors
    return partial(vectors.__getitem__, np.random.default_rng(0).integers(case.graph.nodes, size=1024))


COMPUTE = "eigen-service compute --k {k} --out {new}"
ENTRIES: dict[str, Entry] = {
    "eigen-service --help": command("eigen-service --help"),
    "eigen-service compute, a miss": command(COMPUTE + " --dataset {graph.name} --cache {new}"),
    "eigen-service compute, a hit": command(COMPUTE + " --dataset {graph.name} --cache {cache}"),
    "eigen-service compute --edges, a hit": command(COMPUTE + " --edges {csv} --cache {cache}"),
    "eigen-service info": command("eigen-service info {store}"),
    "eigen-service verify": command("eigen-service verify {store}"),
    "eigen-service plot": command("eigen-service plot {store} --out {new}.png"),
    "eigen-service datasets": command("eigen-service datasets"),
    "eigen-service cache ls": command("eigen-service cache ls --cache {cache}"),
    "eigen-service cache verify": command("eigen-service cache verify --cache {cache}"),
    "eigen-service cache prune": command("eigen-service cache prune --max-size 0 --cache {cache}"),
    "eigen-service cache rm": command("eigen-service cache rm {graph.name} --cache {cache}"),
    "trainer run, 2 splits of 20 epochs": command(f"trainer run {TRAINING}"),
    "trainer sweep, 4 such trials": command(f"trainer sweep {TRAINING} --trials 4"),
    "trainer compare, 3 such models": command(f"trainer compare {TRAINING} --models ppgnn,gprgnn,mlp"),
    "trainer run, the same with PyG's GraphSAGE": command(f"trainer run {TRAINING} {SAGE}"),
    "trainer predict": command("trainer predict {run} --out {new}.csv"),
    "trainer predict, on a graph with a tenth more nodes": command(
        "trainer predict {smaller_run} --store {store} --out {new}.csv"
    ),
    "trainer report": command("trainer report {run} --out {new}.html"),
    "trainer report --figures": command("trainer report {run} --out {new}.html --figures {new}"),
    "eigenpairs(SciPy matrix)": eigenpairs_of(lambda case: case.graph.adjacency),
    "eigenpairs(PyG Data)": eigenpairs_of(lambda case: as_data(case.graph)),
    "eigenpairs(NetworkX graph)": eigenpairs_of(lambda case: nx.Graph(case.graph.adjacency)),
    "eigenpairs(edge array)": eigenpairs_of(lambda case: case.edges),
    "eigenpairs, the top only": eigenpairs_of(lambda case: case.edges, end="top"),
    "eigenpairs, with a cache": call(
        lambda case: partial(eigen_service.eigenpairs, case.edges, case.k, cache=case.cache)
    ),
    "open_store": call(lambda case: partial(eigen_service.open_store, case.store)),
    "open_store, and reading all": call(lambda case: partial(read_store, case.store)),
    "vectors[1,024 random rows]": call(random_rows),
    f"transform, k={ENCODINGS}": transform(
        lambda case: eigen_service.AddLaplacianEigenvectorPE(ENCODINGS, cache=False)
    ),
    f"transform, k={ENCODINGS}, with a cache": transform(
        lambda case: eigen_service.AddLaplacianEigenvectorPE(ENCODINGS, cache=case.new)
    ),
    f"transform, k={ENCODINGS}, PyG's": transform(
        lambda case: transforms.AddLaplacianEigenvectorPE(ENCODINGS, is_undirected=True)
    ),
    "eigen_trainer.fit, 2 splits of 20 epochs": call(
        lambda case: partial(eigen_trainer.fit, case.graph, case.spectrum, splits=[0, 1], epochs=20)
    ),
    f"eigen_trainer.nn.PiecewiseFilter, a step on {CHANNELS} channels": call(
        lambda case: forward_and_backward(PiecewiseFilter(case.spectrum), case)
    ),
    f"eigen_trainer.nn.ClenshawConv, a step on {CHANNELS} channels": call(
        lambda case: forward_and_backward(ClenshawConv(CHANNELS), case, torch.from_numpy(case.edges))
    ),
}


def seconds(timed: Callable[[], object]) -> str:
    started = time.perf_counter()
    try:
        timed()
    except subprocess.CalledProcessError as error:
        raise click.ClickException(f"{error}\n{error.stderr.decode()}") from error
    return f"{time.perf_counter() - started:.3g}"


@click.command(help=__doc__)
@click.argument("patterns", nargs=-1)
@data_root
def main(patterns: tuple[str, ...], data_root: Path | None) -> None:
    if unknown := [pattern for pattern in patterns if not any(pattern in name for name in ENTRIES)]:
        raise click.UsageError(f"No entry's name contains {unknown[0]!r}. They are: {'; '.join(ENTRIES)}.")
    click.echo(f"| Entry | {' | '.join(f'{name}, k={k} (s)' for name, k in GRAPHS.items())} |\n|---|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        cases = [
            TimedCall(name, k, Path(folder), data_root and data_root.absolute()) for name, k in GRAPHS.items()
        ]
        for name, entry in ENTRIES.items():
            if not patterns or any(pattern in name for pattern in patterns):
                click.echo(f"| {name} | {' | '.join(seconds(entry(case)) for case in cases)} |")


if __name__ == "__main__":
    main()
