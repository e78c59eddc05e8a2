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
from pathlib import Path

import click
import torch

from benchmarks.device import solver, trainer
from benchmarks.provenance import caption, provenance

CASES = solver.CASES | trainer.CASES


def measure(name: str, data: Path | None, device: str) -> solver.Row:
    return CASES[name](data, device)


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
    processes, deadline, failed = multiprocessing.get_context("spawn"), time.monotonic() + seconds, []
    worker = processes.Pool(1)
    for name in (name for name in CASES if not only or any(part in name for part in only)):
        started = time.monotonic()
        try:
            row = worker.apply_async(measure, (name, data, device)).get(min(120, deadline - started))
        except Exception as error:
            traceback.print_exception(error)
            row = {
                "failed": "out of time" if isinstance(error, multiprocessing.TimeoutError) else repr(error)
            }
            failed.append(name)
            worker.terminate()
            worker = processes.Pool(1)
        figures = "; ".join(f"{key} {shown(value)}" for key, value in row.items())
        click.echo(f"{name} ({time.monotonic() - started:.0f} s)\n    {figures}")
        if results:
            print(json.dumps({"case": name, **row, "card": card, **provenance()}), file=results, flush=True)
    worker.terminate()
    if failed:
        sys.exit("Failed: " + "; ".join(failed))


if __name__ == "__main__":
    main()
