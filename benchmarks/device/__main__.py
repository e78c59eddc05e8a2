"""Everything that needs a card: results checked against the CPU's, and timed beside the peers.

    python -m benchmarks.device [--data ../shared/data] [--only trainer]

It downloads nothing. A graph that the data folder lacks is replaced by a synthetic one of its size.
A case that fails is reported and the rest go on, in a new process, since a CUDA error spoils the old one.
The exit status is then 1. To try it without a card, set EIGEN_KERNELS=torch and pass `--device cpu`.
"""

import json
import multiprocessing
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import click
import torch

from benchmarks.device import solver, trainer
from benchmarks.provenance import caption, provenance

CASES = solver.CASES | trainer.CASES
LONGEST_CASE = 120


def outcomes(cases: dict[str, Callable[[], solver.Row]], seconds: float) -> Iterator[tuple[str, solver.Row]]:
    """Each case's figures, or under "failed" why it has none."""
    deadline, worker = time.monotonic() + seconds, None
    for name, case in cases.items():
        worker = worker or ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        try:
            row = worker.submit(case).result(min(LONGEST_CASE, deadline - time.monotonic()))
        except Exception as error:
            traceback.print_exception(error)
            row = {"failed": "out of time" if isinstance(error, TimeoutError) else repr(error)}
            for child in multiprocessing.active_children():
                child.kill()
            worker = None
        yield name, row


def shown(value: float | str) -> str:
    return f"{value:.3g}" if isinstance(value, float) else str(value)


@click.command(help=__doc__)
@click.option("--data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--device", default="cuda", type=click.Choice(["cuda", "cpu"]))
@click.option("--only", multiple=True, help="Only the cases whose names hold this text. Repeat it for more.")
@click.option("--seconds", default=450, help="The time after which what is left is given up.")
@click.option("--results", type=click.File("a"), help="A file that gets a line of JSON for each case.")
def main(
    data: Path | None, device: str, only: list[str], seconds: int, results: click.utils.LazyFile
) -> None:
    if device == "cuda" and not torch.cuda.is_available():
        raise click.ClickException("PyTorch sees no CUDA card.")
    card = torch.cuda.get_device_name() if device == "cuda" else "no card"
    click.echo(f"{caption(provenance())} With {card} and torch {torch.__version__}.")
    wanted = [name for name in CASES if not only or any(part in name for part in only)]
    failed, started = [], time.monotonic()
    for name, row in outcomes({name: partial(CASES[name], data, device) for name in wanted}, seconds):
        failed += [name] if "failed" in row else []
        figures = "; ".join(f"{key} {shown(value)}" for key, value in row.items())
        click.echo(f"{name} (done after {time.monotonic() - started:.0f} s)\n    {figures}")
        if results:
            print(json.dumps({"case": name, **row, "card": card, **provenance()}), file=results, flush=True)
    if failed:
        sys.exit("Failed: " + "; ".join(failed))


if __name__ == "__main__":
    main()
