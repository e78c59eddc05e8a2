"""Training a queue of fits, as many at a time as is useful and fits in memory."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import NamedTuple

import torch

from eigen_storage.errors import ResourceError
from eigen_storage.system.threads import numba_threads
from eigen_trainer.data.problem import Problem
from eigen_trainer.fitting.batch import Batch
from eigen_trainer.fitting.fit import Fit, FitSpec
from eigen_trainer.fitting.memory import fits_in_memory
from eigen_trainer.fitting.replay import Replay, worth_replaying
from eigen_trainer.ops import kernels


class Pace(NamedTuple):
    most_fits: int
    """More side by side gain nothing, since the passes are already bound by arithmetic."""
    steps_per_look: int
    """Looking at a card's results stalls it."""
    idle: float
    """The share of a batch that may have stopped and ride along, masked, before a new one is quicker."""


COMPILED, CARD = Pace(20, 1, 0.0), Pace(100, 25, 0.5)


def pace(problem: Problem) -> Pace:
    return COMPILED if problem.placement.compiled else CARD


def train(problem: Problem, fits: Sequence[Fit], steps_per_look: int | None = None) -> Iterator[list[Fit]]:
    """Train until no fit is running. Yields those that were, whenever their histories are up to date.

    The caller may then save fits, or stop one by changing its status. A stopped fit's place goes to the next.
    """
    steps, idle = steps_per_look or pace(problem).steps_per_look, pace(problem).idle
    kernels.keep_freed_memory()
    with on_device(problem), numba_threads(torch.get_num_threads()):
        width = batch_width(problem, [fit.spec for fit in fits])
        while members := _running(fits)[:width]:
            batch = Batch(problem, members)
            step = Replay(batch) if worth_replaying(problem, members[0].model) else batch.step
            while len(running := _running(members)) >= (1 - idle) * len(members):
                left = max(fit.settings.epochs + 1 - len(fit.history) for fit in running)
                batch.record([step() for _ in range(min(steps, left))])
                yield running
            del batch, step  # or two batches would be in memory at once


def _running(fits: Sequence[Fit]) -> list[Fit]:
    return [fit for fit in fits if fit.status == "running"]


def batch_width(problem: Problem, specs: Sequence[FitSpec]) -> int:
    """How many of these fits to train at a time. Refuses them if even one is too large."""
    return min(pace(problem).most_fits, fits_in_memory(problem, specs))


@contextmanager
def on_device(problem: Problem) -> Iterator[None]:
    """Make the problem's card the current one, and report a full card in one line."""
    placement = problem.placement
    try:
        with torch.cuda.device(placement.device) if placement.cuda else nullcontext():
            yield
    except torch.OutOfMemoryError as error:
        message = f"{placement.device} ran out of memory. Use `device='cpu'`, fewer splits or a lower k."
        raise ResourceError(message) from error
