"""Training a queue of fits, as many at a time as is useful and fits in memory."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext

import torch

from eigen_storage.errors import ResourceError
from eigen_storage.system.threads import numba_threads
from eigen_trainer.data.problem import Problem
from eigen_trainer.fitting.batch import Batch
from eigen_trainer.fitting.fit import Fit, FitSpec
from eigen_trainer.fitting.memory import fits_in_memory
from eigen_trainer.fitting.replay import Replay, worth_replaying
from eigen_trainer.ops import kernels

MOST_FITS = {"cpu": 20, "cuda": 100}
"""More fits side by side gain nothing, since the passes are already bound by arithmetic."""
STEPS_PER_LOOK = {"cpu": 1, "cuda": 25}
"""Looking at a GPU's results stalls it, so a fit that has stopped may ride along for a few steps."""


def train(problem: Problem, fits: Sequence[Fit], steps_per_look: int | None = None) -> Iterator[list[Fit]]:
    """Train until no fit is running. Yields the current batch whenever its histories are up to date.

    The caller may then save fits, or stop one by changing its status. A stopped fit's place goes to the next.
    """
    steps = steps_per_look or STEPS_PER_LOOK[problem.placement.device.type]
    kernels.keep_freed_memory()
    with on_device(problem), numba_threads(torch.get_num_threads()):
        width = batch_width(problem, [fit.spec for fit in fits])
        while members := [fit for fit in fits if fit.status == "running"][:width]:
            batch = Batch(problem, members)
            step = Replay(batch) if worth_replaying(problem, members[0].model) else batch.step
            while all(fit.status == "running" for fit in members):
                results = []
                for ahead in range(min(steps, *(f.settings.epochs + 1 - len(f.history) for f in members))):
                    for fit in members:
                        fit.decay_rates(len(fit.history) + ahead)
                    results.append(step())
                batch.record(results)
                yield members


def batch_width(problem: Problem, specs: Sequence[FitSpec]) -> int:
    """How many of these fits to train at a time. Refuses them if even one is too large."""
    return min(MOST_FITS[problem.placement.device.type], fits_in_memory(problem, specs))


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
