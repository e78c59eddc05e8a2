"""Training some trials side by side, and pruning the poor ones. No test label is read here."""

import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import optuna
from optuna.trial import FrozenTrial, TrialState

from eigen_storage.errors import ResourceError
from eigen_trainer.data.problem import Problem
from eigen_trainer.fitting.fit import Fit, FitSpec
from eigen_trainer.fitting.loop import train

REPORT_EVERY = 25
PRUNER = optuna.pruners.MedianPruner(n_startup_trials=3, n_warmup_steps=50)


@dataclass(frozen=True)
class Trial:
    study: str
    number: int
    specs: list[FitSpec]
    rivals: list[FrozenTrial]
    """The study's completed trials, which the pruner compares this one with. Empty turns pruning off."""


@dataclass(frozen=True)
class TrialOutcome:
    study: str
    number: int
    state: TrialState
    value: float
    """The mean over the fits of the validation score at the best epoch."""
    curve: dict[int, float]
    """By epoch, the mean of the best validation scores until then."""
    epochs: int
    failure: str | None


def train_trials(problem: Problem, trials: Sequence[Trial]) -> Iterator[TrialOutcome]:
    """Yields each trial's outcome as soon as it is known. A trial that memory cannot hold fails alone."""
    left = {(trial.study, trial.number): trial for trial in trials}
    try:
        for outcome in _side_by_side(problem, trials):
            del left[outcome.study, outcome.number]
            yield outcome
    except ResourceError as error:
        if len(trials) == 1:
            failure = f"memory was short. {error}"
            yield TrialOutcome(trials[0].study, trials[0].number, TrialState.FAIL, 0.0, {}, 0, failure)
            return
    for trial in left.values():  # outside the handler, whose traceback keeps the fits alive
        yield from train_trials(problem, [trial])


def _side_by_side(problem: Problem, trials: Sequence[Trial]) -> Iterator[TrialOutcome]:
    watched = [_Watch(trial, [Fit(problem, spec) for spec in trial.specs]) for trial in trials]
    for batch in train(problem, [fit for watch in watched for fit in watch.fits]):
        for watch in list(watched):
            if outcome := watch.look():
                watched.remove(watch)
                yield outcome
        for fit in batch:
            if fit.status != "running":
                fit.release()


class _Watch:
    """Follows one trial in a private copy of its study, so that a worker needs no access to the real one."""

    def __init__(self, trial: Trial, fits: list[Fit]) -> None:
        self._trial, self.fits = trial, fits
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        study = optuna.create_study(
            direction="maximize", pruner=PRUNER, sampler=optuna.samplers.RandomSampler()
        )
        study.add_trials(trial.rivals)
        self._copy = study.ask()
        self._curve: dict[int, float] = {}

    def look(self) -> TrialOutcome | None:
        for fit in self.fits:
            if fit.failure:
                return self._end(TrialState.FAIL, f"split {fit.spec.split} {fit.failure}")
        running = [fit.epochs for fit in self.fits if fit.status == "running"]
        reached = min(running) if running else max(fit.epochs for fit in self.fits)
        for epoch in range(REPORT_EVERY * (len(self._curve) + 1), reached + 1, REPORT_EVERY):
            best = (max(each.val_score for each in fit.history[: epoch + 1]) for fit in self.fits)
            self._curve[epoch] = statistics.fmean(best)
            self._copy.report(self._curve[epoch], epoch)
            if running and self._copy.should_prune():
                return self._end(TrialState.PRUNED)
        return None if running else self._end(TrialState.COMPLETE)

    def _end(self, state: TrialState, failure: str | None = None) -> TrialOutcome:
        for fit in self.fits:
            if fit.status == "running":
                fit.status = "pruned"
        value = statistics.fmean(fit.best.val_score for fit in self.fits)
        epochs = sum(fit.epochs for fit in self.fits)
        return TrialOutcome(self._trial.study, self._trial.number, state, value, self._curve, epochs, failure)
