"""Who trains the trials: this process, or the workers of a Dask cluster."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Protocol

from eigen_trainer.data.problem import Problem
from eigen_trainer.sweeps.resources import Resources
from eigen_trainer.sweeps.trials import Trial, TrialOutcome, train_trials


class Workers(Protocol):
    def idle(self) -> int:
        """How many calls to `submit` would start at once."""

    def submit(self, trials: Sequence[Trial]) -> None:
        """Have one idle worker train these side by side."""

    def outcomes(self) -> Iterator[TrialOutcome]:
        """Wait until a worker is idle again. Yields nothing if none was busy."""


class ThisProcess:
    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._trials: Sequence[Trial] = ()

    def idle(self) -> int:
        return 0 if self._trials else 1

    def submit(self, trials: Sequence[Trial]) -> None:
        self._trials = trials

    def outcomes(self) -> Iterator[TrialOutcome]:
        if self._trials:
            yield from train_trials(self._problem, self._trials)
        self._trials = ()


@contextmanager
def start_workers(problem: Problem, resources: Resources) -> Iterator[Workers]:
    """Each worker makes its own copy of the problem once, and keeps it for all its trials."""
    if resources.scheduler or (resources.jobs or 1) > 1:
        from eigen_trainer.sweeps.cluster import cluster_workers

        with cluster_workers(problem.store, problem.k, resources) as workers:
            yield workers
    else:
        yield ThisProcess(problem)
