"""The `trainer` command. Imports wait until they are needed, so that help and refusals come at once."""

import json
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from eigen_storage.console.terminal import PATH, Commands, overwrite_option
from eigen_storage.errors import InputError

if TYPE_CHECKING:
    from eigen_storage.store import Store
    from eigen_trainer.config.configuration import Config

PAIRS = click.IntRange(min=0)
COUNT = click.IntRange(min=1)


def _split_numbers(context: click.Context, parameter: click.Parameter, text: str | None) -> list[int] | None:
    """None leaves the choice to the configuration. An empty list is `all`, which overrides it."""
    if text is None:
        return None
    try:
        return [] if text == "all" else [int(part) for part in text.split(",")]
    except ValueError:
        raise click.BadParameter(f"{text!r} is not a list of split numbers, such as 0,1,2.") from None


def _counts(context: click.Context, parameter: click.Parameter, text: str | None) -> list[int]:
    return [PAIRS(part, parameter, context) for part in text.split(",")] if text else []


def _names(context: click.Context, parameter: click.Parameter, text: str | None) -> list[str]:
    names = [name.strip() for name in text.split(",")] if text is not None else []
    for name in names:
        _model(context, parameter, name)
    return names


def _model(context: click.Context, parameter: click.Parameter, name: str | None) -> str | None:
    """Imports a class of the user's own, which may lie in the working folder."""
    if name and ":" in name and not context.resilient_parsing:
        from eigen_trainer.models.own import adopt

        sys.path.append(str(Path.cwd()))
        adopt(name)
    return name


model_option = click.option(
    "--model", callback=_model, help="A model's name, or MODULE:CLASS for your own.  [default: ppgnn-plus]"
)
preset_option = click.option("--preset", metavar="NAME", help="Settings for a public data set, such as cora.")
jobs_option = click.option(
    "--jobs", type=COUNT, help="Worker processes, spread over the GPUs if there are any."
)
device_option = click.option("--device", default="auto", show_default=True, help="auto, cpu, cuda or cuda:N.")


def training_options(command: Callable) -> Callable:
    options = [
        click.option("--store", metavar="STORE", required=True, help="A store from `eigen-service compute`."),
        click.option("--k", type=PAIRS, help="Eigenpairs per end, or 0 for none.  [default: the store's]"),
        click.option("--splits", callback=_split_numbers, metavar="0,1,2", help="[default: all]"),
        click.option(
            "--split-protocol",
            type=click.Choice(["published", "balanced"]),
            help="The store's splits, or 20 seeded, class-balanced 60/20/20 ones.  [default: published]",
        ),
        click.option("--seed", type=click.IntRange(min=0), help="The first seed.  [default: 0]"),
        click.option("--repeats", type=COUNT, help="Seeds on each split.  [default: 1]"),
        click.option("--epochs", type=COUNT, help="The most epochs of one fit.  [default: the model's]"),
        click.option("--set", "assigned", multiple=True, metavar="NAME=VALUE", help="A setting; may repeat."),
        device_option,
        click.option("--no-cuda-graphs", is_flag=True, help="Launch every GPU kernel separately."),
        click.option("--json", "as_json", is_flag=True, help="Print the result as one JSON object."),
    ]
    for option in reversed(options):
        command = option(command)
    return command


@click.group(cls=Commands)
def main() -> None:
    """Train spectral graph networks on the eigenpairs in a store."""
    from eigen_storage.system.process import set_up_for_training

    set_up_for_training()


@main.command()
@training_options
@model_option
@preset_option
@click.option("--config", "file", type=PATH, help="A JSON or TOML configuration, over the preset.")
@click.option("--out", type=PATH, help="The run folder.  [default: runs/GRAPH-MODEL-N]")
def run(device: str, no_cuda_graphs: bool, out: Path | None, as_json: bool, **options: Any) -> None:
    """Train a model on each split, and print its mean and standard deviation.

    Repeat the command to resume an interrupted run.
    """
    store, config = _read_input(**options)

    from eigen_trainer.ops.placement import Placement
    from eigen_trainer.runs.run import run

    result = run(store, config, Placement.named(device, not no_cuda_graphs), out)
    click.echo(json.dumps(result.table()) if as_json else result)


@main.command()
@training_options
@model_option
@click.option("--trials", type=COUNT, default=20, show_default=True, help="The total, earlier ones included.")
@click.option("--space", type=PATH, help="A JSON or TOML search space.  [default: the model's]")
@click.option("--per-split", is_flag=True, help="Tune each split by itself, with --trials trials each.")
@click.option("--no-prune", is_flag=True, help="Train poor trials to the end too.")
@click.option("--together", type=COUNT, help="Trials that a worker trains side by side.  [default: by size]")
@jobs_option
@click.option("--scheduler", metavar="ADDRESS", help="Use the workers of this Dask scheduler.")
@click.option(
    "--storage", metavar="URL", envvar="EIGEN_STUDY_URL", show_envvar=True, help="A study database."
)
@click.option("--out", type=PATH, help="The sweep folder.  [default: sweeps/GRAPH-MODEL-HASH]")
def sweep(
    *,
    trials: int,
    space: Path | None,
    per_split: bool,
    no_prune: bool,
    together: int | None,
    jobs: int | None,
    scheduler: str | None,
    storage: str | None,
    device: str,
    no_cuda_graphs: bool,
    out: Path | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Search for the best settings on validation, then train and test that configuration.

    Settings given with --set, --k or --epochs are not searched. Repeat the command to resume a sweep.
    """
    store, config = _read_input(**options)

    from eigen_trainer.config.configuration import read_table
    from eigen_trainer.sweeps.resources import Resources
    from eigen_trainer.sweeps.sweep import Search, sweep

    search = Search(trials, read_table(space) if space else None, per_split, not no_prune, together, storage)
    result = sweep(store, config, search, Resources(device, not no_cuda_graphs, jobs, scheduler), out)
    click.echo(json.dumps(result.table()) if as_json else result)


@main.command()
@training_options
@click.option(
    "--models",
    callback=_names,
    default="ppgnn-plus,ppgnn,clenshaw,gprgnn,bernnet,gcn,mlp",
    show_default=True,
    help="Names with commas between them, or all.",
)
@preset_option
@click.option("--trials", type=COUNT, help="Tune each model with this many trials.  [default: no tuning]")
@jobs_option
@click.option("--out", type=PATH, help="The folder.  [default: comparisons/GRAPH-HASH]")
def compare(
    *,
    models: list[str],
    preset: str | None,
    trials: int | None,
    jobs: int | None,
    device: str,
    no_cuda_graphs: bool,
    out: Path | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Train several models on the same splits, and rank them by validation score.

    A setting goes to the models that have it. Repeat the command to resume, or to add models or trials.
    """
    store, config = _read_input(**options)

    from eigen_trainer.sweeps.compare import compare
    from eigen_trainer.sweeps.resources import Resources

    resources = Resources(device, not no_cuda_graphs, jobs)
    result = compare(store, models, config, preset=preset, trials=trials, resources=resources, out=out)
    click.echo(json.dumps(result.table()) if as_json else result)


@main.command()
@click.argument("source", type=PATH)
@click.option(
    "--store", metavar="STORE", help="It may have other nodes and edges.  [default: the one trained on]"
)
@click.option("--split", type=int, help="Use this split's model.  [default: the best on validation]")
@click.option(
    "--unfinished", is_flag=True, help="Use the best weights so far of a run that has not finished."
)
@click.option(
    "--out", type=PATH, default="predictions.csv", show_default=True, help="A .csv or .parquet file."
)
@click.option("--model", callback=_model, help="One of a comparison's models, or MODULE:CLASS for your own.")
@overwrite_option
@device_option
def predict(
    source: Path,
    store: str | None,
    split: int | None,
    unfinished: bool,
    out: Path,
    model: str | None,
    overwrite: bool,
    device: str,
) -> None:
    """Write every node's id, class and probabilities.

    SOURCE is the folder of a run, sweep or comparison, or one checkpoint.
    """
    from eigen_storage.store import open_store
    from eigen_storage.system.files.outputs import check_output
    from eigen_trainer.runs.tables import SUFFIXES, write_table

    check_output(out, SUFFIXES, overwrite)
    opened = open_store(store) if store else None

    from eigen_trainer.ops.placement import Placement
    from eigen_trainer.runs.predict import choose_checkpoint, predict

    table = predict(choose_checkpoint(source, split, unfinished, model), opened, Placement.named(device))
    write_table(table, out)
    click.echo(f"Wrote {len(table):,} predictions to {out}")


@main.command()
@click.argument("source", type=PATH)
@click.option("--store", metavar="STORE", help="The same data elsewhere.  [default: the store trained on]")
@click.option(
    "--k", "ks", callback=_counts, metavar="0,16,64", help="Train again with each, to plot against k."
)
@click.option("--out", type=PATH, default="report.html", show_default=True, help="An .html file.")
@click.option("--figures", type=PATH, help="A folder to get each figure as PDF and SVG.")
@click.option(
    "--model",
    callback=_names,
    expose_value=False,
    metavar="MODULE:CLASS",
    help="Models of your own that were trained, with commas between them.",
)
@overwrite_option
@device_option
def report(
    source: Path,
    store: str | None,
    ks: list[int],
    out: Path,
    figures: Path | None,
    overwrite: bool,
    device: str,
) -> None:
    """Write one self-contained HTML file, with scores, learned filters, embeddings and trials.

    SOURCE is the folder of a run, sweep or comparison.
    """
    from eigen_storage.store import open_store
    from eigen_storage.system.files.outputs import check_output

    check_output(out, (".html", ".htm"), overwrite)
    if figures and figures.exists() and not (figures.is_dir() and (overwrite or not any(figures.iterdir()))):
        raise InputError(
            f"{figures} is in the way. Choose a new folder for `figures`, or pass `overwrite=True`."
        )
    opened = open_store(store) if store else None

    from eigen_trainer.ops.placement import Placement
    from eigen_trainer.reports.page import write_report

    write_report(source, out, opened, Placement.named(device), ks, figures)
    click.echo(f"Wrote {out}")


def _read_input(
    store: str,
    assigned: tuple[str, ...],
    k: int | None,
    epochs: int | None,
    splits: list[int] | None,
    **options: Any,
) -> tuple[Store, Config]:
    """The store and the configuration, checked as far as they can be without torch."""
    from eigen_storage.store import open_store
    from eigen_trainer.config.choices import configure
    from eigen_trainer.config.settings import assignments
    from eigen_trainer.data.checks import trainable_splits
    from eigen_trainer.data.stores import with_splits

    shortcuts = {name: value for name, value in (("k", k), ("epochs", epochs)) if value is not None}
    merged = configure(assignments(assigned) | shortcuts, **options)
    if splits is not None:
        merged = replace(merged, splits=splits or None)
    opened = with_splits(open_store(store), merged.split_protocol)
    trainable_splits(opened, merged.splits)
    return opened, merged
