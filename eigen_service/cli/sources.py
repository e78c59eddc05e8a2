"""The options of `compute` that say where graphs come from."""

from collections.abc import Callable
from functools import partial, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from eigen_service.cli import options

if TYPE_CHECKING:
    from storage.graph import Graph

Sources = dict[str, Callable[[], "Graph"]]
"""Graphs by name. Each loader can be sent to a Dask worker, which has a working folder of its own."""


def graph_sources(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options, and pass the command their meaning as `sources`."""

    @click.option(
        "--dataset", "names", multiple=True, metavar="NAME", help="A public graph; may be repeated."
    )
    @options.data_root
    @click.option(
        "--edges", type=click.Path(exists=True, dir_okay=False, path_type=Path), help="Your own graph."
    )
    @wraps(command)
    def with_sources(names: tuple[str, ...], data_root: Path | None, edges: Path | None, **rest: Any) -> None:
        if bool(names) == bool(edges):
            raise click.UsageError("Give either --dataset NAME or --edges FILE.")
        command(sources=_files(edges) if edges else _datasets(names, data_root), **rest)

    return with_sources


def _datasets(names: tuple[str, ...], data_root: Path | None) -> Sources:
    from storage.datasets import canonical_name, load_dataset

    root = data_root and data_root.absolute()
    return {name: partial(load_dataset, name, root) for name in map(canonical_name, names)}


def _files(edges: Path) -> Sources:
    from storage.readers import read_graph

    return {edges.name: partial(read_graph, edges.absolute())}
