"""`eigen-service compute`."""

import json
from pathlib import Path
from typing import Any

import click

from eigen_service.cli import options
from eigen_service.cli.sources import Sources, graph_sources
from eigen_service.cli.summary import describe
from eigen_service.request import DEVICES, OPERATORS, SOLVERS, Request


def _choice(names: tuple[str, ...]) -> dict[str, Any]:
    return {"type": click.Choice(names, case_sensitive=False), "default": names[0], "show_default": True}


@click.command()
@graph_sources
@click.option("--k", type=click.IntRange(min=1), required=True, help="Eigenpairs at each end.")
@click.option(
    "--out",
    type=click.Path(path_type=Path),
    help="The store, or a folder of stores for several data sets.  [default: eig.zarr, or here]",
)
@click.option("--overwrite", is_flag=True, help="Replace a store that holds another result.")
@click.option(
    "--operator", **_choice(OPERATORS), help="gcn adds self-loops before normalising; sym does not."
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
@click.option("--device", **_choice(DEVICES), help="Where the block solver runs.")
@options.as_json
def compute(
    sources: Sources,
    out: Path | None,
    overwrite: bool,
    scheduler: str | None,
    as_json: bool,
    **settings: Any,
) -> None:
    """Find the top and bottom K eigenpairs of a graph, certify them, and write them to a store."""
    request = Request(**settings)

    from eigen_service.job import Job, run_all

    if len(sources) > 1:
        stores = {name: (out or Path()) / f"{name}.zarr" for name in sources}
    else:
        stores = dict.fromkeys(sources, out or Path("eig.zarr"))
    # Workers have working folders of their own.
    jobs = [Job(load, request, stores[name].absolute(), overwrite) for name, load in sources.items()]
    for store, outcome in zip(stores.values(), run_all(jobs, scheduler), strict=True):
        if as_json:
            solver = "+".join(outcome.summary["solvers"])
            headline = {"store": str(store), "solver": solver, "seconds": outcome.seconds, "cache": "off"}
            click.echo(json.dumps({**outcome.summary, **headline}))
        else:
            status = f"written in {outcome.seconds:.1f} s" if outcome.written else "already holds this result"
            click.echo(describe(f"{store}: {status}", outcome.summary))
