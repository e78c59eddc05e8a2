"""From cells to records: a store for each data set, then a sweep or a run for each cell."""

import logging
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from benchmarks.reproduction import records
from benchmarks.reproduction.records import Budget, Record
from benchmarks.reproduction.tables import Cell
from storage.errors import EigenError, InputError
from storage.store import Store, open_store
from trainer import folders, presets
from trainer.checks import check_k, trainable_splits
from trainer.config import Config
from trainer.models import model_type
from trainer.planning import complete
from trainer.results import RunResult, spread
from trainer.run import run
from trainer.stores import with_splits
from trainer.sweeps.sweep import Search, sweep
from trainer.sweeps.workers import Resources

log = logging.getLogger(__name__)

K = 1024
KEPT = ("metric", "val_mean", "val_std", "test_mean", "test_std", "epochs", "failed")


@dataclass(frozen=True)
class Site:
    """Where the work is done."""

    records: Path
    work: Path
    stores: Path
    data_root: Path | None
    resources: Resources


def run_cells(cells: Sequence[Cell], budget: Budget, site: Site) -> Iterator[Record | None]:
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


def _run_cell(cell: Cell, budget: Budget, site: Site, title: str) -> Record | None:
    """None if it has been run, or waits for a preset."""
    if (config := _config(cell, budget)) is None:
        log.info(f"{title} has no preset to run.")
        return None
    key = (cell, budget, definition := _definition(cell, config))
    earlier = [each for each in records.read(site.records) if each.cell.dataset == cell.dataset]
    if any((each.cell, each.budget, each.definition) == key for each in earlier):
        return None
    log.info(title)
    store = with_splits(_store(cell.dataset, site), cell.split_protocol)
    config = replace(config, splits=trainable_splits(store, None)[: budget.splits])
    if cell.settings != "tuned":  # a search may have tested just these settings
        wanted = complete(store, config).table()
        if same := [each for each in earlier if each.config == wanted]:
            return Record(*key, wanted, same[-1].result, 0.0)
    # The number of trials is left out, so that a larger budget extends the study of a smaller one.
    job = [asdict(cell), asdict(replace(budget, trials=0)), definition]
    folder = site.work / cell.dataset / f"{cell.model}-{cell.settings}-{folders.digest({'job': job})}"
    started = time.monotonic()
    if cell.settings == "tuned":
        result = _tune(store, config, budget, site.resources, folder)
    else:
        result = run(store, config, site.resources.placement(), folder)
    log.info(f"{title}: {spread(result.val_mean, result.val_std)} on validation, in {result.out}")
    tested, table = Config.read(result.out / "config.json"), result.table()
    return Record(*key, tested.table(), {name: table[name] for name in KEPT}, time.monotonic() - started)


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


def _definition(cell: Cell, config: Config) -> str:
    model = model_type(config.model)
    space = model.space if cell.settings == "tuned" else {}
    whole = replace(config, settings=model.settings_type.parse(config.settings).table())
    return folders.digest(whole.identity() | {"space": space})


def _tune(store: Store, config: Config, budget: Budget, resources: Resources, folder: Path) -> RunResult:
    """Search on the first splits, and test the winner on all."""
    few = replace(config, splits=config.splits[: budget.tuning_splits])
    found = sweep(store, few, Search(budget.trials, per_split=budget.per_split), resources, folder)
    if few == config:
        return found.best
    best = replace(Config.read(folder / "best.json"), splits=config.splits)
    return run(store, best, resources.placement(), folder / f"all-{found.best.out.name}")


def _store(dataset: str, site: Site) -> Store:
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
