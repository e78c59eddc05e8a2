"""Our versions of PP-GNN's Tables 1 to 4 and of the ClenshawGCN poster's two, beside the published figures.

\b
    python -m benchmarks.reproduction
    python -m benchmarks.reproduction --table 1 --dataset texas --model ppgnn --trials 50 --write-presets
    python -m benchmarks.reproduction --print

Stop it at any time, and repeat the command to go on. The main models run first, from the smallest graph
up. Wiki-CS, Cora-Full, Penn94, Flickr and ogbn-arxiv run only when --dataset names them. Options that select
may repeat. The exit status is 1 if a cell failed or a target is missed.
"""

import logging
import sys
from pathlib import Path
from typing import Any, get_args

import click

from benchmarks.reproduction import records
from benchmarks.reproduction.printing import markdown
from benchmarks.reproduction.tables import (
    ON_REQUEST,
    ROWS,
    SMALLEST_FIRST,
    TABLES,
    Cell,
    Settings,
    running_order,
)
from benchmarks.reproduction.targets import verdicts
from eigen_storage.errors import EigenError

COUNT = click.IntRange(min=1)
FOLDER = click.Path(file_okay=False, path_type=Path)
VERDICTS = {True: "Met", False: "**Missed**", None: "Open"}


def _selector(name: str, choices: Any, **more: Any) -> Any:
    return click.option(name, type=click.Choice(choices), multiple=True, **more)


def selected(tables: tuple[str, ...], **wanted: tuple[str, ...]) -> list[Cell]:
    """`wanted` has the values to keep for fields of `Cell`. None listed is any."""
    wanted["dataset"] = wanted["dataset"] or SMALLEST_FIRST
    cells = dict.fromkeys(cell for name in tables for cell in TABLES[name].cells)
    kept = [c for c in cells if all(getattr(c, name) in some for name, some in wanted.items() if some)]
    return sorted(kept, key=running_order)


@click.command(help=__doc__)
@_selector("--table", TABLES, default=list(TABLES))
@_selector("--dataset", [*SMALLEST_FIRST, *ON_REQUEST])
@_selector("--model", sorted({row.model for row in ROWS.values() if row.model}))
@_selector("--settings", get_args(Settings), help="Only the rows whose settings come from there.")
@_selector("--split-protocol", ["published", "balanced"])
@click.option("--trials", type=COUNT, default=20, show_default=True, help="For every model alike.")
@click.option("--per-split", is_flag=True, help="Tune each split by itself, as the PP-GNN paper does.")
@click.option("--tuning-splits", type=COUNT, help="Search on the first N splits, and test on all.")
@click.option("--splits", type=COUNT, help="Use only the first N splits.")
@click.option("--epochs", type=COUNT, help="The most epochs of one fit.")
@click.option("--print", "print_only", is_flag=True, help="Run nothing, and print what the records hold.")
@click.option("--write-presets", is_flag=True, help="Put the winners on validation among the presets.")
@click.option(
    "--work", type=FOLDER, default="runs/reproduction", show_default=True, help="For runs and sweeps."
)
@click.option(
    "--records", "file", type=click.Path(dir_okay=False, path_type=Path), help="[WORK/records.jsonl]"
)
@click.option("--stores", type=FOLDER, help="Holds DATASET.zarr, computed if absent.  [WORK/stores]")
@click.option("--data-root", type=FOLDER, help="As for `eigen-service compute`.")
@click.option("--device", default="auto")
@click.option("--jobs", type=COUNT, help="Worker processes for each search.")
def main(**options: Any) -> None:
    logging.basicConfig(format="%(message)s")
    for package in ("benchmarks", "eigen_trainer"):
        logging.getLogger(package).setLevel(logging.INFO)
    if options["per_split"] and options["tuning_splits"]:
        raise click.UsageError("--per-split tunes every split, and so does not go with --tuning-splits.")
    file = options["file"] or options["work"] / "records.jsonl"
    try:
        failures = _work(file, options)
        results = records.shown(records.read(file), options["per_split"])
    except (EigenError, OSError) as error:
        raise click.ClickException(str(error)) from error
    targets = list(verdicts(results))
    click.echo("\n".join(markdown(TABLES[name], results) for name in options["table"]))
    click.echo("\n".join(["## Targets\n", *(f"- {VERDICTS[met]}. {text}." for text, met in targets)]))
    sys.exit(1 if failures or any(met is False for _, met in targets) else 0)


def _work(file: Path, options: dict[str, Any]) -> int:
    """Run the cells that have no record, and write presets if asked. Returns how many cells failed."""
    earlier = records.read(file)
    if options["write_presets"]:
        from benchmarks.reproduction.winners import write_presets

        write_presets(earlier)
    if options["print_only"]:
        return 0
    wanted = {name: options[name] for name in ("dataset", "model", "settings", "split_protocol")}
    if not (cells := selected(options["table"], **wanted)):
        raise click.UsageError("No table has such a cell. Select less narrowly, or name its --dataset.")

    from benchmarks.reproduction.running import Testbed, run_cells
    from eigen_trainer.sweeps.resources import Resources

    budget = records.Budget(
        *(options[name] for name in ("trials", "per_split", "tuning_splits", "splits", "epochs"))
    )
    work, resources = options["work"], Resources(options["device"], jobs=options["jobs"])
    resources.placement()  # refuses a bad --device once, and not for every cell
    site = Testbed(file, work, options["stores"] or work / "stores", options["data_root"], resources)
    failures = 0
    for record in run_cells(cells, budget, site):
        failures += record is None
        if record and options["write_presets"]:
            write_presets(records.read(file))
    return failures


if __name__ == "__main__":
    main()
