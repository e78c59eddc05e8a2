"""The options of `compute` that say where graphs come from."""

from collections.abc import Callable
from functools import partial, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.shell_completion import CompletionItem

from eigen_service.cli import options
from eigen_storage.console.terminal import PATH, LocalPath

if TYPE_CHECKING:
    from eigen_storage.records.graph import Graph

Sources = dict[str, Callable[[], "Graph"]]
"""Graphs by name. Each loader can be sent to a Dask worker, which has a working folder of its own."""

FILE = LocalPath(exists=True, dir_okay=False)
NODE_OPTIONS = ("id_column", "unlabelled", "ignore_columns", "keep_columns", "feature_lists")
FILE_OPTIONS = (
    *("edges", "nodes", "features", "splits", "decimal", "encoding"),
    *("source_column", "target_column", "weight", "unweighted", "merge", "header", "bipartite", "variable"),
    *("label_column", "split_column", "features_by", *NODE_OPTIONS),
)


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
    @_once("--edges", "Your own graph: an edge list or an adjacency matrix.", type=FILE)
    @_once("--nodes", "A table of id, label, split and feature columns.", type=FILE)
    @_once("--features", "A matrix or table with a row for each node.", type=FILE)
    @click.option(
        "--split-file",
        "splits",
        type=PATH,
        multiple=True,
        help="Splits, or a quoted pattern of files; may be repeated.",
    )
    @_column("--source-column", "The edges' first ids, by name or number from 1.")
    @_column("--target-column", "The edges' second ids.")
    @_column("--weight", "The edges' weights.  [default: weight]")
    @click.option("--unweighted", is_flag=True, default=None, help="Give every edge the weight 1.")
    @_choice(
        "--merge",
        "How to merge the weights of a repeated edge.  [default: they must agree]",
        *("sum", "mean", "min", "max"),
    )
    @click.option("--header/--no-header", default=None, help="Whether the edge list starts with names.")
    @click.option("--bipartite/--no-bipartite", default=None, help="Whether the two ends have separate ids.")
    @_once("--variable", "The graph's array in a .mat or .npz file.", metavar="NAME")
    @_column("--id-column", "The nodes' ids.  [default: id]")
    @_column("--label-column", "The nodes' labels.  [default: label]")
    @_column("--split-column", "The nodes' train, val or test.  [default: split]")
    @_once("--unlabelled", "The label that means unknown, or 'blank' for only an empty one.", metavar="LABEL")
    @_columns("--ignore-column", "A column that is no feature; may be repeated.")
    @_columns("--keep-column", "A feature that may give the labels away; may be repeated.")
    @_choice(
        "--features-by", "How the rows of --features meet their nodes, where it is unclear.", "id", "row"
    )
    @_choice("--feature-lists", "What a list of features holds, where it is unclear.", "values", "positions")
    @_choice("--decimal", "The decimal mark, where it is unclear.", ".", ",")
    @_once("--encoding", "The text files' encoding.  [default: utf-8]", metavar="NAME")
    @wraps(command)
    def with_sources(names: tuple[str, ...], data_root: Path | None, **rest: Any) -> None:
        given = {name: value for name in FILE_OPTIONS if (value := rest.pop(name)) not in (None, ())}
        _check_usage(names, given)
        command(sources=_datasets(names, data_root) if names else _files(**given), **rest)

    return with_sources


def _once(flag: str, help: str, **details: Any) -> Callable[[Any], Any]:
    """Click lets the last of a repeated option win, where a user may have meant both."""

    def only(context: click.Context, option: click.Parameter, values: tuple[Any, ...]) -> Any:
        if len(values) > 1:
            raise click.UsageError(f"{flag} is given {len(values)} times, and takes one value.")
        return values[0] if values else None

    return click.option(flag, multiple=True, callback=only, help=help, **details)


def _column(flag: str, help: str) -> Callable[[Any], Any]:
    return _once(flag, help, metavar="COLUMN")


def _columns(flag: str, help: str) -> Callable[[Any], Any]:
    return click.option(flag, f"{flag[2:].replace('-', '_')}s", metavar="COLUMN", multiple=True, help=help)


def _choice(flag: str, help: str, *choices: str) -> Callable[[Any], Any]:
    return _once(flag, help, type=click.Choice(choices, case_sensitive=False))


def _dataset_names(context: click.Context, option: click.Parameter, typed: str) -> list[CompletionItem]:
    from eigen_storage.datasets.registry import SOURCES

    names = [name for name in SOURCES if name.startswith(typed.lower())]
    return [CompletionItem(name, help=SOURCES[name].description) for name in names]


def _check_usage(names: tuple[str, ...], given: dict[str, Any]) -> None:
    if bool(names) == ("edges" in given):
        raise click.UsageError("Give either --dataset NAME or --edges FILE.")
    if "weight" in given and "unweighted" in given:
        raise click.UsageError("Give either --weight or --unweighted.")
    flags = {option.name: option.opts[0] for option in click.get_current_context().command.params}
    in_arrays = "edges" in given and {".mat", ".npz"} & set(map(str.lower, given["edges"].suffixes))
    for needed, present, dependants in (
        ("edges", "edges" in given, FILE_OPTIONS),
        ("nodes", "nodes" in given, ("label_column", "split_column")),
        ("nodes", given.keys() & {"nodes", "features"} or in_arrays, NODE_OPTIONS),
        ("features", "features" in given, ("features_by",)),
    ):
        if not present and (stray := [name for name in dependants if name in given]):
            raise click.UsageError(f"{flags[stray[0]]} goes with --{needed} FILE.")


def _datasets(names: tuple[str, ...], data_root: Path | None) -> Sources:
    from eigen_storage.datasets import canonical_name, load_dataset

    root = data_root and data_root.absolute()
    return {name: partial(load_dataset, name, root) for name in map(canonical_name, names)}


def _files(
    edges: Path,
    nodes: Path | None = None,
    features: Path | None = None,
    splits: tuple[Path, ...] = (),
    **reading: Any,
) -> Sources:
    from eigen_storage.readers import ReadOptions, read_graph

    nodes, features = (path and path.absolute() for path in (nodes, features))
    files, split_files = (edges.absolute(), nodes, features), [path.absolute() for path in splits]
    return {edges.name: partial(read_graph, *files, ReadOptions(**reading), split_files)}
