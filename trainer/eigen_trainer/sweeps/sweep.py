"""A sweep: search on validation scores, then run the best configuration, which reads the test labels once."""

import json
import logging
import time
import warnings
from collections import Counter
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import optuna
from optuna.trial import TrialState

from eigen_storage.errors import InputError
from eigen_storage.store import Store
from eigen_storage.system.files.outputs import write_json
from eigen_trainer.config.configuration import Config
from eigen_trainer.data.problem import Problem
from eigen_trainer.data.stores import with_splits
from eigen_trainer.fitting.planning import complete, filled, fit_specs, suited
from eigen_trainer.runs import folders
from eigen_trainer.runs.results import RunResult
from eigen_trainer.runs.run import run_on
from eigen_trainer.runs.tables import write_table
from eigen_trainer.sweeps import backends
from eigen_trainer.sweeps.coordinator import coordinate
from eigen_trainer.sweeps.resources import Resources
from eigen_trainer.sweeps.space import Space, first_trial, largest_k, search_space
from eigen_trainer.sweeps.study import Study, begun_earlier
from eigen_trainer.sweeps.workers import start_workers

log = logging.getLogger(__name__)

SWEEPS = Path("sweeps")
FITS_TOGETHER = {"cpu": 10, "cuda": 50}
STATES = {TrialState.COMPLETE: "complete", TrialState.PRUNED: "pruned", TrialState.FAIL: "failed"}


@dataclass(frozen=True)
class Search:
    trials: int = 20
    """For each study: there is one, or with `per_split` one for each split."""
    space: dict[str, Any] | None = None
    """As in a --space file. None is the model's own."""
    per_split: bool = False
    prune: bool = True
    together: int | None = None
    database: str | None = field(default=None, repr=False)
    """A URL, which may hold a password."""


@dataclass(frozen=True)
class SweepResult:
    out: Path
    per_split: bool
    trials: dict[str, int]
    """How many ended in each state."""
    search_seconds: float
    """Of this command alone."""
    best: RunResult

    def table(self) -> dict[str, Any]:
        assert self.best.out is not None
        return self.best.table() | {
            "out": str(self.out),
            "run": str(self.best.out.relative_to(self.out)),
            "config": str(self.out / "best.json"),
            "protocol": "per-split" if self.per_split else "shared",
            "trials": self.trials,
            "search_seconds": self.search_seconds,
        }

    def __str__(self) -> str:
        counts = ", ".join(f"{count} {state}" for state, count in self.trials.items())
        protocol = "a configuration for each split" if self.per_split else "one configuration for all splits"
        return f"{self.best}\nTrials: {counts}. The best, {protocol}, is {self.out / 'best.json'}"


def sweep(
    store: Store, config: Config, search: Search, resources: Resources, out: Path | None
) -> SweepResult:
    """Settings in `config` are not searched. A sweep that `out` already holds goes on to `search.trials`."""
    # Optuna warns of choices that are lists, which its JSON holds well enough.
    warnings.filterwarnings("ignore", "Choices for a categorical distribution")
    store = with_splits(store, config.split_protocol)
    config = suited(store, _as_begun(store, config, search, out))
    space = search_space(store, config, search.space)
    config = complete(store, config)
    fit_specs(store, config)  # refuses a bad k or metric before anything is written
    problem = Problem(store, resources.placement(), largest_k(store, config, space))
    device = problem.placement.device.type
    jobs, names = _identity(store, config, space, search)
    parts = _parts(config, search)

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    with ExitStack() as stack:
        database = stack.enter_context(backends.database(search.database)) if search.database else None
        jobs = [job | {"storage": "database" if database else "journal"} for job in jobs]
        folder = stack.enter_context(folders.claim(out or folders.named(SWEEPS, names), *jobs))
        storage = database or backends.journal(folder)
        begun = optuna.get_all_study_names(storage)
        name = next((name for name in names for end in parts if name + end in begun), names[0])
        studies = [Study(storage, name + end, part, space, search.trials) for end, part in parts.items()]
        for study in studies if search.space is None else ():
            study.start_from(first_trial(config, space))
        started = time.monotonic()
        if unfinished := sum(study.unfinished for study in studies):
            log.info(f"Running {unfinished} of {search.trials * len(studies)} trials into {folder}.")
            together = search.together or _together(studies, device)
            with start_workers(problem, resources) as workers:
                coordinate(store, studies, workers, together, search.prune)
        seconds = time.monotonic() - started

        _write_trials(studies, folder / "trials.csv")
        best = _best_config(config, studies, search.per_split)
        write_json(folder / "best.json", best.table())
        final = folders.named(folder, [f"best-{each}" for each in folders.digests(best, device=device)])
        states = Counter(trial.state for study in studies for trial in study.trials())
        counts = {word: states[state] for state, word in STATES.items()}
        result = SweepResult(folder, search.per_split, counts, seconds, run_on(problem, best, final))
        write_json(folder / folders.RESULT, result.table())
        return result


def _identity(store: Store, config: Config, space: Space, search: Search) -> tuple[list[dict], list[str]]:
    """Its jobs and their names. One command gives the same on every host, and so joins one study."""
    ranges = {name: repr(each) for name, each in space.items()}
    protocol = "per-split" if search.per_split else "shared"
    jobs = folders.jobs_of("sweep", store, config, space=ranges, protocol=protocol)
    return jobs, [folders.folder_name(store.graph.name, config.model, folders.digest(job)) for job in jobs]


def _parts(config: Config, search: Search) -> dict[str, Config]:
    """Each study's configuration, by the end of its name."""
    parts = {f"-split-{s}": replace(config, splits=[s]) for s in config.splits or () if search.per_split}
    return parts or {"": config}


def _as_begun(store: Store, config: Config, search: Search, out: Path | None) -> Config:
    """With the defaults of an earlier release, if the same command began its folder or study under them."""
    if (former := config.as_it_was(search.space or ())) == config:
        return config
    with suppress(InputError):  # that release would have refused the command
        space, whole = search_space(store, former, search.space), filled(store, former)
        fit_specs(store, whole)
        jobs, names = _identity(store, whole, space, search)
        if folders.begun_earlier(folder := out or folders.named(SWEEPS, names), jobs):
            log.info(f"{folder} keeps the earlier defaults that it was begun with.")
            return former
        if search.database:
            with backends.database(search.database) as database:
                if begun_earlier(database, [name + end for name in names for end in _parts(whole, search)]):
                    log.info("The study keeps the earlier defaults that it was begun with.")
                    return former
    return config


def _together(studies: list[Study], device: str) -> int:
    """Enough trials to fill a batch, but at least five rounds, so that the sampler and pruner can learn."""
    config = studies[0].config
    enough = FITS_TOGETHER[device] // (len(config.splits or ()) * config.repeats)
    return max(1, min(enough, len(studies) * max(1, studies[0].total // 5)))


def _best_settings(study: Study) -> dict[str, Any]:
    if (best := study.best()) is None:
        failure = study.trials()[0].user_attrs.get("failure")
        raise InputError(f"Every trial on {study.splits} failed. In the first, {failure}")
    return best.params


def _best_config(config: Config, studies: list[Study], per_split: bool) -> Config:
    if not per_split:
        return config.overridden(_best_settings(studies[0]))
    pairs = zip(config.splits or (), studies, strict=True)
    return replace(config, per_split={str(split): _best_settings(study) for split, study in pairs})


def _write_trials(studies: list[Study], path: Path) -> None:
    import pyarrow as pa

    rows = [
        {
            "study": study.splits,
            "trial": trial.number,
            "state": STATES[trial.state],
            "val_score": trial.value,
            **trial.params,
            "epochs_run": trial.user_attrs.get("epochs"),
            "failure": trial.user_attrs.get("failure"),
        }
        for study in studies
        for trial in study.trials()
    ]
    write_table(pa.table({name: _column([row.get(name) for row in rows]) for name in rows[0]}), path)


def _column(values: list[Any]) -> list[Any]:
    """As text, where a user's model takes lists or values of several types."""
    kinds = {type(each) for each in values if each is not None}
    if kinds <= {int, float} or kinds == {bool}:
        return values
    return [each if isinstance(each, str | None) else json.dumps(each) for each in values]
