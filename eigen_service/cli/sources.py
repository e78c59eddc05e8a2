"""The options of `compute` that say where graphs come from."""

from collections.abc import Callable
from functools import partial, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.shell_completion import CompletionItem

from eigen_service.cli import options

if TYPE_CHECKING:
    from storage.graph import Graph

Sources = dict[str, Callable[[], "Graph"]]
"""Graphs by name. Each loader can be sent to a Dask worker, which has a working folder of its own."""

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
NODE_OPTIONS = ("id_column", "label_column", "split_column", "ignore_columns")
EDGE_OPTIONS = ("source_column", "target_column", "weight", "merge", "header")
FILE_OPTIONS = ("edges", "nodes", "features", "decimal", "encoding", *EDGE_OPTIONS, *NODE_OPTIONS)


def graph_sources(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options, and pass the command their meaning as `sources`."""

    @click.option(
        "--dataset",
        "names",
        multiple=True,
        metavar="NAME",
        shell_complete=_dataset_names,
        help="A public graph; may be repeated.",
    )
    @options.data_root
    @click.option("--edges", type=FILE, help="Your own graph: an edge list or an adjacency matrix.")
    @click.option("--nodes", type=FILE, help="A table of id, label, split and feature columns.")
    @click.option("--features", type=FILE, help="A dense or sparse matrix with a row for each node.")
    @_column("--source-column", "The edges' first ids, by name or number from 1.")
    @_column("--target-column", "The edges' second ids.")
    @_column("--weight", "The edges' weights.  [default: weight]")
    @click.option(
        "--merge",
        type=click.Choice(["sum", "mean", "min", "max"], case_sensitive=False),
        help="How to merge the weights of a repeated edge.  [default: they must agree]",
    )
    @click.option("--header/--no-header", default=None, help="Whether the edge list starts with names.")
    @_column("--id-column", "The nodes' ids.  [default: id]")
    @_column("--label-column", "The nodes' labels.  [default: label]")
    @_column("--split-column", "The nodes' train, val or test.  [default: split]")
    @_column(
        "--ignore-column", "A column that is no feature; may be repeated.", "ignore_columns", multiple=True
    )
    @click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark, where it is unclear.")
    @click.option("--encoding", metavar="NAME", help="The text files' encoding.  [default: utf-8]")
    @wraps(command)
    def with_sources(names: tuple[str, ...], data_root: Path | None, **rest: Any) -> None:
        given = {name: value for name in FILE_OPTIONS if (value := rest.pop(name)) not in (None, ())}
        _check_usage(names, given)
        command(sources=_datasets(names, data_root) if names else _files(**given), **rest)

    return with_sources


def _column(flag: str, help: str, *name: str, multiple: bool = False) -> Callable[[Any], Any]:
    return click.option(flag, *name, metavar="COLUMN", multiple=multiple, help=help)


def _dataset_names(context: click.Context, option: click.Parameter, typed: str) -> list[CompletionItem]:
    from storage.datasets.registry import SOURCES

    names = [name for name in SOURCES if name.startswith(typed.lower())]
    return [CompletionItem(name, help=SOURCES[name].description) for name in names]


def _check_usage(names: tuple[str, ...], given: dict[str, Any]) -> None:
    if bool(names) == ("edges" in given):
        raise click.UsageError("Give either --dataset NAME or --edges FILE.")
    flags = {option.name: option.opts[0] for option in click.get_current_context().command.params}
    for needed, dependants in (("edges", FILE_OPTIONS), ("nodes", NODE_OPTIONS)):
        if needed not in given and (stray := [name for name in dependants if name in given]):
            raise click.UsageError(f"{flags[stray[0]]} goes with --{needed} FILE.")


def _datasets(names: tuple[str, ...], data_root: Path | None) -> Sources:
    from storage.datasets import canonical_name, load_dataset
    from storage.folders import expand_home

    root = data_root and expand_home(data_root).absolute()
    return {name: partial(load_dataset, name, root) for name in map(canonical_name, names)}


def _files(edges: Path, nodes: Path | None = None, features: Path | None = None, **reading: Any) -> Sources:
    from storage.readers import ReadOptions, read_graph

    nodes, features = (path and path.absolute() for path in (nodes, features))
    return {edges.name: partial(read_graph, edges.absolute(), nodes, features, ReadOptions(**reading))}
