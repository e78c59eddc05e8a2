"""Accuracy on a tenth of the nodes: of a model that never saw them, and of one that saw them unlabelled.

    python -m benchmarks.training.growth cora.zarr [--model ppgnn] [--splits 3]

Each split leaves out another tenth. The exit status is 1 if the first model is more than 3 points behind.
"""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import click
import numpy as np

from benchmarks.provenance import caption, provenance
from eigen_service import eigenpairs
from eigen_storage.records.graph import Graph
from eigen_storage.records.splits import Splits
from eigen_storage.store import open_store
from eigen_trainer import fit
from eigen_trainer.ops.placement import Placement
from eigen_trainer.runs.predict import choose_checkpoint, predict

MOST_POINTS = 3


def restricted(graph: Graph, kept: np.ndarray) -> Graph:
    """The nodes of a mask, whose ids are their numbers in the whole graph."""
    nodes, splits = np.flatnonzero(kept), Splits(*(mask[:, kept] for mask in vars(graph.splits).values()))
    own = {"features": graph.features[nodes], "labels": graph.labels[nodes], "splits": splits, "ids": nodes}
    return replace(graph, adjacency=graph.adjacency[nodes][:, nodes], **own)


@click.command(help=__doc__)
@click.argument("path", type=Path)
@click.option("--model", default="ppgnn-plus")
@click.option("--splits", default=10)
def main(path: Path, model: str, splits: int) -> None:
    store, scores = open_store(path), []
    graph, tenths = store.graph, np.random.default_rng(0).permutation(store.graph.nodes) % 10
    for split in range(splits):
        smaller = restricted(graph, kept := tenths != split % 10)
        with tempfile.TemporaryDirectory() as out:
            fit(
                smaller,
                eigenpairs(smaller, store.spectrum.k, cache=False),
                model=model,
                splits=split,
                out=out,
            )
            unseen = predict(choose_checkpoint(Path(out)), store, Placement.named("auto")).to_pandas()
        unlabelled = replace(graph, splits=Splits(*(mask & kept for mask in vars(graph.splits).values())))
        seen = fit(unlabelled, store.spectrum, model=model, splits=split).predictions
        classes = (table.filter(like="p_").to_numpy().argmax(1) for table in (unseen, seen))
        scores.append([100 * np.mean((each == graph.labels)[~kept]) for each in classes])
    never, saw = np.mean(scores, axis=0)
    print(f"{caption(provenance())}\nNever seen: {never:.2f}%. Seen without labels: {saw:.2f}%.")
    sys.exit(int(saw - never > MOST_POINTS))


if __name__ == "__main__":
    main()
