"""`eigen-service compute`."""

import json
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from eigen_service.cli import options
from eigen_service.cli.sources import Sources, graph_sources
from eigen_service.cli.summary import describe
from eigen_service.request import DEVICES, OPERATORS, SOLVERS, Request
from eigen_storage.console.terminal import Address

if TYPE_CHECKING:
    from eigen_service.jobs.job import Outcome

HOW = {"hit": " from the cache", "extended": " from fewer or coarser cached pairs"}


def _choice(names: tuple[str, ...]) -> dict[str, Any]:
    return {"type": click.Choice(names, case_sensitive=False), "default": names[0], "show_default": True}


@click.command()
@graph_sources
@click.option("--k", type=click.IntRange(min=1), required=True, help="Eigenpairs at each end.")
@click.option(
    "--out",
    type=Address(),
    metavar="DIR_OR_URL",
    help="The store, or a folder of stores for several data sets.  [default: eig.zarr, or here]",
)
@click.option("--overwrite", is_flag=True, help="Replace a store that holds another result.")
@options.cache
@click.option("--no-cache", is_flag=True, help="Neither read the cache nor add to it.")
@click.option(
    "--operator",
    **_choice(OPERATORS),
    help="gcn adds self-loops before normalising; sym does not. "
    "laplacian is D - A, whose low frequencies are the bottom.",
)
@click.option("--solver", **_choice(SOLVERS), envvar="EIGEN_SOLVER", show_envvar=True)
@click.option("--tol", type=float, default=Request.tol, show_default=True, help="The largest residual norm.")
@click.option("--memory", type=options.Size(), help="The most that one process may hold, such as 8GB.")
@click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster.")
@click.option("--ranks", type=click.IntRange(min=1), help="Run SLEPc on this many MPI ranks.")
@click.option(
    "--launcher",
    default=Request.launcher,
    show_default=True,
    envvar="EIGEN_LAUNCHER",
    show_envvar=True,
    help="The command that starts the ranks, such as srun.",
)
@click.option(
    "--device",
    **_choice(DEVICES),
    help="Where the block solver runs. auto takes a card where that is quicker.",
)
@options.as_json
def compute(
    sources: Sources,
    out: str | None,
    overwrite: bool,
    cache: str | None,
    no_cache: bool,
    scheduler: str | None,
    as_json: bool,
    **settings: Any,
) -> None:
    """Find the top and bottom K eigenpairs of a graph, certify them, and write them to a store."""
    request = Request(**settings)
    if no_cache and click.get_current_context().get_parameter_source("cache") is ParameterSource.COMMANDLINE:
        raise click.UsageError("Give either --cache or --no-cache.")

    from eigen_service.jobs.job import Job, destinations, run_all
    from eigen_storage.system.places import locate

    stores = destinations(list(sources), out)
    # Workers have working folders of their own, so they are given absolute addresses.
    address = None if cache is None or no_cache else locate(cache).address
    jobs = [
        Job(load, request, store.address, overwrite, address, use_cache=not no_cache)
        for load, store in zip(sources.values(), stores, strict=True)
    ]
    for store, outcome in zip(stores, run_all(jobs, scheduler), strict=True):
        click.echo((_as_json if as_json else _as_text)(str(store), outcome))


def _as_json(store: str, outcome: Outcome) -> str:
    solver = "+".join(outcome.summary["solvers"])
    headline = {"store": store, "solver": solver, "seconds": outcome.seconds, "cache": outcome.cache}
    return json.dumps({**outcome.summary, **headline})


def _as_text(store: str, outcome: Outcome) -> str:
    written = f"written in {outcome.seconds:.1f} s{HOW.get(outcome.cache, '')}"
    return describe(
        f"{store}: {written if outcome.written else 'already holds this result'}", outcome.summary
    )
