"""From cells to records: a store for each data set, then a sweep or a run for each cell."""

import logging
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from benchmarks.provenance import provenance
from benchmarks.reproduction import records
from benchmarks.reproduction.records import Budget, Record
from benchmarks.reproduction.tables import Cell
from eigen_storage.errors import EigenError, InputError
from eigen_storage.store import Store, open_store
from eigen_trainer.config import migration, presets
from eigen_trainer.config.configuration import FORMAT_VERSION, Config, read_table
from eigen_trainer.data.checks import check_k, trainable_splits
from eigen_trainer.data.stores import with_splits
from eigen_trainer.fitting.planning import complete
from eigen_trainer.models import model_type
from eigen_trainer.runs import folders
from eigen_trainer.runs.results import spread
from eigen_trainer.runs.run import run
from eigen_trainer.sweeps.resources import Resources
from eigen_trainer.sweeps.sweep import Search, sweep

log = logging.getLogger(__name__)

K = 1024
KEPT = ("metric", "val_mean", "val_std", "fair_mean", "test_mean", "test_std", "epochs", "failed")


@dataclass(frozen=True)
class Testbed:
    """Where the work is done."""

    records: Path
    work: Path
    stores: Path
    data_root: Path | None
    resources: Resources


def run_cells(cells: Sequence[Cell], budget: Budget, site: Testbed) -> Iterator[Record | None]:
    """Yields each new record once it is on disk, and None for a cell that failed. The others go on."""
    for number, cell in enumerate(cells, 1):
        title = f"[{number}/{len(cells)}] {cell.dataset}/{cell.split_protocol}: {cell.model}, {cell.settings}"
        try:
            if record := _run_cell(cell, budget.spent_on(cell), site, title):
                records.add(site.records, record)
                yield record
        except (EigenError, MemoryError, RuntimeError) as error:
            log.warning(f"{title} failed: {error}")
            yield None


def _run_cell(cell: Cell, budget: Budget, site: Testbed, title: str) -> Record | None:
    """None if it has been run, or waits for a preset."""
    if (config := _config(cell, budget)) is None:
        log.info(f"{title} has no preset to run.")
        return None
    definition, *former = _definitions(cell, config)
    earlier = [each for each in records.read(site.records) if each.cell.dataset == cell.dataset]
    if any((e.cell, e.budget) == (cell, budget) and e.definition in (definition, *former) for e in earlier):
        return None
    log.info(title)
    store = with_splits(_store(cell.dataset, site), cell.split_protocol)
    config = replace(config, splits=trainable_splits(store, None)[: budget.splits])
    # The number of trials is left out, so that a larger budget extends the study of a smaller one.
    job = [asdict(cell), asdict(replace(budget, trials=0)), definition]
    folder = site.work / cell.dataset / f"{cell.model}-{cell.settings}-{folders.digest({'job': job})}"
    started = time.monotonic()
    if cell.settings == "tuned":
        config = _tune(store, config, budget, site.resources, folder)
    tested = complete(store, config).table()
    if same := [(each.result, each.provenance) for each in earlier if _in_full(each.config) == tested]:
        kept, origin = same[-1]  # a preset, or the defaults, may be what a search chose
    else:
        kept = _test(store, config, site.resources, folder, swept=cell.settings == "tuned")
        origin = provenance()
    log.info(f"{title}: {spread(kept['val_mean'], kept['val_std'])} on validation, in {folder}")
    return Record(cell, budget, definition, tested, kept, time.monotonic() - started, origin)


def _in_full(table: dict[str, Any]) -> dict[str, Any]:
    """A recorded configuration as it would be written today."""
    return migration.forward(table, table["format_version"]) | {"format_version": FORMAT_VERSION}


def _config(cell: Cell, budget: Budget) -> Config | None:
    limit = {"epochs": budget.epochs} if budget.epochs else {}
    config = Config(cell.model, dict(cell.fixed) | limit, split_protocol=cell.split_protocol)
    if cell.settings in ("tuned", "defaults"):
        return config
    if cell.dataset not in presets.names():
        return None
    if cell.settings == "preset":
        preset = presets.find(cell.dataset, None, cell.split_protocol)
    else:
        preset = next(
            (p for p in presets.read(cell.dataset) if (p.model, p.origin) == (cell.model, "paper")), None
        )
    return preset and preset.beneath(config)


def _definitions(cell: Cell, config: Config) -> list[str]:
    model = model_type(config.model)
    space = model.space if cell.settings == "tuned" else {}
    whole = replace(config, settings=model.settings_type.parse(config.settings).model_dump())
    return folders.digests(whole, space=space)


def _tune(store: Store, config: Config, budget: Budget, resources: Resources, folder: Path) -> Config:
    """Search on the first splits. Returns the winner, for all."""
    few = replace(config, splits=config.splits[: budget.tuning_splits])
    sweep(store, few, Search(budget.trials, per_split=budget.per_split), resources, folder)
    return replace(Config.read(folder / "best.json"), splits=config.splits)


def _test(store: Store, config: Config, resources: Resources, folder: Path, swept: bool) -> dict[str, Any]:
    """A sweep over all the splits has run its winner already."""
    if swept and Config.read(folder / "best.json") == config:
        table = read_table(folder / folders.RESULT)
    else:
        out = folder / f"all-{folders.digests(config)[0]}" if swept else folder
        table = run(store, config, resources.placement(), out).table()
    return {name: table[name] for name in KEPT}


def _store(dataset: str, site: Testbed) -> Store:
    if not (path := site.stores / f"{dataset}.zarr").exists():
        command = ["compute", "--dataset", dataset, "--k", K, "--out", path]
        command += ["--data-root", site.data_root] if site.data_root else []
        program = [sys.executable, "-c", "from eigen_service.cli import main; main()"]
        # A process of its own gives the solver's memory back, and keeps its threads apart from torch's.
        if subprocess.run([*program, *map(str, command)], stdout=subprocess.DEVNULL).returncode:
            raise InputError(f"{path} could not be computed.")
    store = open_store(path)
    if (store.graph.name, store.spectrum.operator) != (dataset, "gcn"):
        raise InputError(f"{path} is not {dataset} with the gcn operator. Choose other --stores.")
    check_k(store, K)
    return store
