"""A run: train every split and seed of a configuration, keep the checkpoints, and score the best epochs."""

import csv
import logging
import math
import time
from collections.abc import Sequence
from pathlib import Path

import torch

from storage.errors import InputError
from storage.store import Store
from storage.terminal import progress
from trainer import checkpoints, folders
from trainer.checkpoints import Checkpoint, Origin
from trainer.checks import data_fingerprint, supervision
from trainer.config import Config
from trainer.fitting.fit import Epoch, Fit
from trainer.fitting.loop import batch_width, on_device, train
from trainer.metrics import METRICS, Targets
from trainer.placement import Placement
from trainer.planning import announce_bands, complete, fit_specs, largest_k
from trainer.predict import best_logits
from trainer.problem import Problem
from trainer.results import FitResult, RunResult

log = logging.getLogger(__name__)

SAVE_EVERY_SECONDS = 30.0


def run(store: Store, config: Config, placement: Placement, out: Path | None = None) -> RunResult:
    """A run that `out` already holds is resumed, or read back if it has finished.

    Without `out` it is a numbered folder under `runs`.
    """
    config = complete(store, config)
    return run_on(Problem(store, placement, largest_k(fit_specs(store, config))), config, out)


def run_on(problem: Problem, config: Config, out: Path | None) -> RunResult:
    """Run a completed configuration on a problem that may be on its device already."""
    store, specs = problem.store, fit_specs(problem.store, config)
    # A damaged store or a job that is too large is refused before anything is written.
    for k in sorted({spec.settings.k or 0 for spec in specs}):
        announce_bands(problem, k)
    with on_device(problem):
        batch_width(problem, max(spec.settings.hidden for spec in specs))

    job = {"kind": "run", "data": data_fingerprint(store), "device": problem.placement.device.type}
    job["configuration"] = folders.digest(config.table())
    stem = Path("runs", folders.folder_name(store.graph.name, config.model))
    with folders.claim(out, job) if out else folders.claim_numbered(stem, job) as folder:
        if (folder / folders.RESULT).exists():
            log.info(f"{folder} already holds this run.")
            return RunResult.read(folder / folders.RESULT)
        folders.write_json(folder / "config.json", config.table())
        (folder / checkpoints.FOLDER).mkdir(exist_ok=True)
        fits = [Fit(problem, spec) for spec in specs]
        seconds = _train(problem, fits, folder)
        if all(fit.failure for fit in fits):
            raise InputError(f"Every fit failed. Split {fits[0].spec.split} {fits[0].failure}")
        scored = tuple(_score(fit, folder) for fit in fits)
        result = RunResult(folder, store.graph.name, config.model, config.settings["metric"], seconds, scored)
        folders.write_json(folder / folders.RESULT, result.table())
        return result


def _train(problem: Problem, fits: Sequence[Fit], folder: Path) -> float:
    """Returns the seconds spent, with those before an interruption."""
    earlier, origin = _resume(fits, folder), Origin.of(problem.store)
    started = saved = time.monotonic()
    with progress(f"Training on {problem.placement.device}", total=len(fits)) as show:
        for batch in train(problem, fits):
            now = time.monotonic()
            due = now - saved >= SAVE_EVERY_SECONDS
            for fit in batch:
                if due or fit.status != "running":
                    Checkpoint.write(_checkpoint(fit, folder), fit, origin, earlier + now - started)
                if fit.failure and len(fits) > 1:
                    log.warning(f"Split {fit.spec.split}, seed {fit.spec.seed} {fit.failure}")
                if fit.status != "running":
                    fit.release()
            if due:
                _write_epochs(fits, folder)
                saved = time.monotonic()
            show(sum(fit.share_done for fit in fits))
    seconds = earlier + time.monotonic() - started
    _write_epochs(fits, folder)
    return seconds


def _resume(fits: Sequence[Fit], folder: Path) -> float:
    seconds = 0.0
    for fit in fits:
        if (path := _checkpoint(fit, folder)).exists():
            checkpoint = Checkpoint.read(path)
            checkpoint.restore(fit)
            seconds = max(seconds, checkpoint.seconds)
    if epochs := sum(fit.epochs for fit in fits):
        log.info(f"Resuming {folder} after {epochs:,} epochs.")
    return seconds


def _checkpoint(fit: Fit, folder: Path) -> Path:
    return folder / checkpoints.FOLDER / f"{fit.spec.name}{checkpoints.SUFFIX}"


def _write_epochs(fits: Sequence[Fit], folder: Path) -> None:
    with folders.replacing(folder / "metrics.csv") as partial, partial.open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["split", "seed", "epoch", *Epoch._fields])
        for fit in fits:
            for number, epoch in enumerate(fit.history):
                writer.writerow([fit.spec.split, fit.spec.seed, number, *(f"{x:.7g}" for x in epoch)])


def _score(fit: Fit, folder: Path) -> FitResult:
    """The only place where test labels are compared with anything."""
    problem, spec = fit.problem, fit.spec
    if fit.failure:
        return FitResult(spec.split, spec.seed, fit.epochs, fit.best_epoch, None, {}, fit.failure)
    labels, splits = supervision(problem.store)
    test = Targets.of(splits.test[[spec.split]], labels, torch.device("cpu"))
    log_p = test.log_probabilities(best_logits(problem, Checkpoint.read(_checkpoint(fit, folder)))[None])
    suitable = [name for name in METRICS if name != "roc_auc" or problem.classes == 2]
    scores = {name: METRICS[name](log_p, test.labels).item() for name in suitable}
    defined = {name: score for name, score in scores.items() if math.isfinite(score)}
    return FitResult(spec.split, spec.seed, fit.epochs, fit.best_epoch, fit.best.val_score, defined)
