"""Who trains the trials: this process, or the workers of a Dask cluster."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Protocol

from trainer.placement import Placement
from trainer.problem import Problem
from trainer.sweeps.trials import Outcome, Trial, train_trials


@dataclass(frozen=True)
class Resources:
    """The command line's --device, --no-cuda-graphs, --jobs and --scheduler."""

    device: str = "auto"
    graphs: bool = True
    jobs: int | None = None
    scheduler: str | None = None

    def placement(self) -> Placement:
        """This process's own. It only hands out trials to a cluster, and needs no card for that."""
        if self.scheduler and self.device.startswith("cuda"):
            return Placement.named("auto", self.graphs)
        return Placement.named(self.device, self.graphs)


class Workers(Protocol):
    def idle(self) -> int:
        """How many calls to `submit` would start at once."""

    def submit(self, trials: Sequence[Trial]) -> None:
        """Have one idle worker train these side by side."""

    def outcomes(self) -> Iterator[Outcome]:
        """Wait until a worker is idle again. Yields nothing if none was busy."""


class ThisProcess:
    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._trials: Sequence[Trial] = ()

    def idle(self) -> int:
        return 0 if self._trials else 1

    def submit(self, trials: Sequence[Trial]) -> None:
        self._trials = trials

    def outcomes(self) -> Iterator[Outcome]:
        if self._trials:
            yield from train_trials(self._problem, self._trials)
        self._trials = ()


@contextmanager
def start_workers(problem: Problem, resources: Resources) -> Iterator[Workers]:
    """Each worker makes its own copy of the problem once, and keeps it for all its trials."""
    if resources.scheduler or (resources.jobs or 1) > 1:
        from trainer.sweeps.cluster import cluster_workers

        with cluster_workers(problem.store, problem.k, resources) as workers:
            yield workers
    else:
        yield ThisProcess(problem)
