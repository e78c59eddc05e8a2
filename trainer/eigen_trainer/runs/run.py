"""A run: train every split and seed of a configuration, keep the best weights, and score them."""

import csv
import logging
import math
import time
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from pathlib import Path

import torch
from torch import Tensor

from eigen_storage.console.terminal import progress
from eigen_storage.errors import InputError
from eigen_storage.store import Store
from eigen_storage.system.files.outputs import replacing, write_json
from eigen_trainer.config.configuration import CONFIG, Config
from eigen_trainer.data.checks import supervision
from eigen_trainer.data.metrics import METRICS, Targets
from eigen_trainer.data.problem import Problem
from eigen_trainer.data.stores import with_splits
from eigen_trainer.fitting.fit import Fit, FitSpec
from eigen_trainer.fitting.loop import batch_width, on_device, train
from eigen_trainer.fitting.planning import announce_bands, complete, filled, fit_specs, largest_k
from eigen_trainer.models.base import Model
from eigen_trainer.ops.placement import Placement
from eigen_trainer.runs import checkpoints, folders
from eigen_trainer.runs.checkpoints import Checkpoint, Origin
from eigen_trainer.runs.predict import model_logits
from eigen_trainer.runs.results import FitResult, RunResult
from eigen_trainer.runs.trained import (
    CURVE_COLUMNS,
    CURVES,
    BestModel,
    Callback,
    CurvePoint,
    Trained,
    from_checkpoints,
)

log = logging.getLogger(__name__)

RUNS = Path("runs")
SAVE_EVERY_SECONDS = 30.0


def run(store: Store, config: Config, placement: Placement, out: Path | None = None) -> RunResult:
    """A run that `out` already holds is resumed, or read back if it has finished.

    Without `out` it is a numbered folder under `runs`.
    """
    stem = _stem(store, config.model).name
    unfinished = (each for each in RUNS.glob(f"{stem}-*") if not (each / folders.RESULT).exists())
    config = as_begun(store, config, placement, [out] if out else unfinished)
    return run_on(*prepare(store, config, placement), out)


def as_begun(store: Store, config: Config, placement: Placement, among: Iterable[Path]) -> Config:
    """With the defaults of an earlier release, if the same command began one of these folders under them."""
    among = list(filter(folders.begun_earlier, among))
    if (former := config.as_it_was()) == config or not among:
        return config
    store = with_splits(store, config.split_protocol)
    jobs = folders.jobs_of("run", store, filled(store, former), device=placement.device.type)
    for folder in among:
        if folders.begun_earlier(folder, jobs):
            log.info(f"{folder} keeps the earlier defaults that it was begun with.")
            return former
    return config


def _stem(store: Store, model: str) -> Path:
    return RUNS / folders.folder_name(store.graph.name, model)


def prepare(store: Store, config: Config, placement: Placement) -> tuple[Problem, Config]:
    """The problem with the configuration's splits, and the configuration completed."""
    store = with_splits(store, config.split_protocol)
    config = complete(store, config)
    return Problem(store, placement, largest_k(fit_specs(store, config))), config


def run_on(problem: Problem, config: Config, out: Path | None, callback: Callback | None = None) -> RunResult:
    """Run a completed configuration on a problem that may be on its device already."""
    store, fits = problem.store, _new_fits(problem, config)
    jobs = folders.jobs_of("run", store, config, device=problem.placement.device.type)
    stem = _stem(store, config.model)
    with folders.claim(out, *jobs) if out else folders.claim_numbered(stem, *jobs) as folder:
        if (folder / folders.RESULT).exists():
            log.info(f"{folder} already holds this run.")
            return RunResult.read(folder / folders.RESULT)
        write_json(folder / CONFIG, config.table())
        (folder / checkpoints.FOLDER).mkdir(exist_ok=True)
        seconds = _train_into(folder, problem, fits, callback)
        result = _result(config, fits, from_checkpoints(folder), seconds, folder)
        write_json(folder / folders.RESULT, result.table())
        return result


def run_in_memory(problem: Problem, config: Config, callback: Callback | None = None) -> Trained:
    """What `run_on` finds, without writing anything."""
    import pandas as pd

    fits, started = _new_fits(problem, config), time.monotonic()
    weights: dict[str, dict[str, Tensor]] = {}
    for batch in _batches(problem, fits, callback):
        for fit in batch:
            if fit.status == "finished":  # a copy, or it would keep the whole stack alive
                weights[fit.spec.name] = {name: each.clone() for name, each in fit.best_weights.items()}

    def best_model(problem: Problem, spec: FitSpec) -> Model:
        model = spec.build(problem)
        model.load_state_dict(weights[spec.name])
        return model.eval()

    result = _result(config, fits, best_model, time.monotonic() - started, None)
    return Trained(config, result, pd.DataFrame(_epochs(fits), columns=CURVE_COLUMNS), best_model)


def _new_fits(problem: Problem, config: Config) -> list[Fit]:
    """A damaged store or a job that is too large is refused here, before anything is written."""
    specs = fit_specs(problem.store, config)
    for k in sorted({spec.settings.k or 0 for spec in specs}):
        announce_bands(problem, k)
    with on_device(problem):
        batch_width(problem, specs)
    return [Fit(problem, spec) for spec in specs]


def _batches(problem: Problem, fits: Sequence[Fit], callback: Callback | None) -> Generator[list[Fit]]:
    """The loop, with its progress and warnings. A fit that has stopped is yielded once more, then freed."""
    told = {fit: len(fit.history) for fit in fits}
    with progress(f"Training on {problem.placement.device}", total=len(fits)) as show:
        for batch in train(problem, fits):
            yield batch
            if callback:
                callback([point for fit in batch for point in _curve(fit, told[fit])])
                told |= {fit: len(fit.history) for fit in batch}
            for fit in batch:
                if fit.failure and len(fits) > 1:
                    log.warning(f"Split {fit.spec.split}, seed {fit.spec.seed} {fit.failure}")
                if fit.status != "running":
                    fit.release()
            show(sum(fit.share_done for fit in fits))


def _train_into(folder: Path, problem: Problem, fits: Sequence[Fit], callback: Callback | None) -> float:
    """Returns the seconds spent, with those before an interruption."""
    earlier, origin = _resume(fits, folder), Origin.of(problem.store)
    started = saved = time.monotonic()
    with closing(_batches(problem, fits, callback)) as batches:
        for batch in batches:
            now = time.monotonic()
            due = now - saved >= SAVE_EVERY_SECONDS
            for fit in batch:
                if due or fit.status != "running":
                    Checkpoint.write(
                        checkpoints.path_of(fit.spec, folder), fit, origin, earlier + now - started
                    )
            if due:
                _write_epochs(fits, folder)
                saved = time.monotonic()
    seconds = earlier + time.monotonic() - started
    _write_epochs(fits, folder)
    return seconds


def _resume(fits: Sequence[Fit], folder: Path) -> float:
    seconds = 0.0
    for fit in fits:
        if (path := checkpoints.path_of(fit.spec, folder)).exists():
            checkpoint = Checkpoint.read(path)
            checkpoint.restore(fit)
            seconds = max(seconds, checkpoint.seconds)
    if epochs := sum(fit.epochs for fit in fits):
        log.info(f"Resuming {folder} after {epochs:,} epochs.")
    return seconds


def _epochs(fits: Sequence[Fit]) -> Iterator[CurvePoint]:
    return (point for fit in fits for point in _curve(fit))


def _curve(fit: Fit, first: int = 0) -> Iterator[CurvePoint]:
    for number, epoch in enumerate(fit.history[first:], first):
        yield CurvePoint(fit.spec.split, fit.spec.seed, number, *epoch)


def _write_epochs(fits: Sequence[Fit], folder: Path) -> None:
    with replacing(folder / CURVES) as partial, partial.open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(CURVE_COLUMNS)
        writer.writerows([*row[:3], *(f"{x:.7g}" for x in row[3:])] for row in _epochs(fits))


def _result(
    config: Config, fits: Sequence[Fit], best_model: BestModel, seconds: float, out: Path | None
) -> RunResult:
    if all(fit.failure for fit in fits):
        raise InputError(f"Every fit failed. Split {fits[0].spec.split} {fits[0].failure}")
    scored = tuple(_score(fit, best_model) for fit in fits)
    name = fits[0].problem.graph.name
    return RunResult(
        out, name, config.model, config.settings["metric"], seconds, scored, config.split_protocol
    )


def _score(fit: Fit, best_model: BestModel) -> FitResult:
    """The only place where a run compares test labels with anything."""
    problem, spec = fit.problem, fit.spec
    if fit.failure:
        return FitResult(spec.split, spec.seed, fit.epochs, fit.best_epoch, None, {}, fit.failure)
    labels, splits = supervision(problem.store)
    test = Targets.of(splits.test[[spec.split]], labels, torch.device("cpu"))
    z = test.logits(model_logits(problem, model := best_model(problem, spec))[None])
    suitable = [name for name in METRICS if name != "roc_auc" or problem.classes == 2]
    scores = {name: METRICS[name](z, test.labels).item() for name in suitable}
    defined = {name: score for name, score in scores.items() if math.isfinite(score)}
    val, fair = fit.best.val_score, _fair_score(fit, model)
    return FitResult(spec.split, spec.seed, fit.epochs, fit.best_epoch, val, defined, fair=fair)


def _fair_score(fit: Fit, model: Model) -> float:
    """The highest of many noisy scores flatters a model, and so does whatever it fits to the same nodes."""
    problem, score = fit.problem, min(fit.history, key=lambda epoch: epoch.val_loss).val_score
    labels, splits = supervision(problem.store)
    val = Targets.of(splits.val[[fit.spec.split]], labels, problem.placement.device)
    with on_device(problem):
        if (both := model.held_out(val)) is None:
            return score
        fitted, held_out = (METRICS[fit.settings.metric or "accuracy"](z, val.labels).item() for z in both)
    return score + held_out - fitted
