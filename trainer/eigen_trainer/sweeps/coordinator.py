"""Handing trials to idle workers, and recording what comes back."""

import itertools
import logging
import time
from collections.abc import Iterator, Sequence

from optuna.trial import TrialState

from eigen_storage.console.terminal import progress
from eigen_storage.store import Store
from eigen_trainer.fitting.planning import fit_specs
from eigen_trainer.sweeps.study import Study, keeping_leases
from eigen_trainer.sweeps.trials import Trial, TrialOutcome
from eigen_trainer.sweeps.workers import Workers

log = logging.getLogger(__name__)

POLL_SECONDS = 1.0


def coordinate(store: Store, studies: Sequence[Study], workers: Workers, together: int, prune: bool) -> None:
    """Returns when every study has all of its trials, whoever trained them."""
    named = {study.name: study for study in studies}
    total = sum(study.total for study in studies)
    turns = itertools.cycle(studies)

    def unfinished() -> int:
        return sum(study.unfinished for study in studies)

    def available() -> Iterator[Trial]:
        """Studies take turns, so that each has as few trials in flight as can be."""
        refusals = 0
        while refusals < len(studies):
            study = next(turns)
            refusals += 1
            if taken := study.take():
                refusals, (number, settings) = 0, taken
                rivals = study.trials(TrialState.COMPLETE) if prune else []
                yield Trial(study.name, number, fit_specs(store, study.config.overridden(settings)), rivals)

    with keeping_leases(studies), progress("Trials", total) as show:
        while left := unfinished():
            show(total - left)
            size = min(together, -(-left // max(1, idle := workers.idle())))
            for _ in range(idle):
                if trials := list(itertools.islice(available(), size)):
                    workers.submit(trials)
            for outcome in workers.outcomes():
                named[outcome.study].tell(outcome)
                _announce(outcome, named[outcome.study])
                show(total - unfinished())
            if unfinished() == left:  # another host has the last ones
                time.sleep(POLL_SECONDS)


def _announce(outcome: TrialOutcome, study: Study) -> None:
    verdict = f"{100 * outcome.value:.2f} on validation"
    if outcome.state == TrialState.PRUNED:
        verdict += f", pruned at epoch {max(outcome.curve)}"
    log.info(f"Trial {outcome.number} on {study.splits}: {outcome.failure or verdict}")
