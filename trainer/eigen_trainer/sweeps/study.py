"""An Optuna study with a fixed number of trials, which survives a kill and may be shared between hosts.

A trial that was cut off is not failed and replaced. It stays as it is, and the next sweep to come along
trains it again, so the study ends with exactly the trials that were asked for.
"""

import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict
from typing import Any

import numpy as np
import optuna
from optuna.exceptions import UpdateFinishedTrialError
from optuna.storages import BaseStorage, RDBStorage
from optuna.trial import FrozenTrial, TrialState

from eigen_storage.system.files.owners import Owner
from eigen_trainer.config import migration
from eigen_trainer.config.configuration import FORMAT_VERSION, Config, check_version
from eigen_trainer.sweeps.space import Space
from eigen_trainer.sweeps.trials import TrialOutcome

LEASE_SECONDS = 120
"""How long a sweep on another host may stay silent before its trials are taken over."""


class Study:
    def __init__(self, storage: BaseStorage, name: str, config: Config, space: Space, total: int) -> None:
        """Each trial is `config` with settings drawn from `space`."""
        self.name, self.config, self.total = name, config, total
        self._storage, self._space = storage, space
        # A journal lies in a locked folder, so nobody else can still be training its trials.
        self._shared = isinstance(storage, RDBStorage)
        self._study = optuna.create_study(
            storage=storage, study_name=name, direction="maximize", load_if_exists=True
        )
        check_version(self._study.user_attrs.get("format_version", FORMAT_VERSION), f"The study {name}")
        if not self._study.user_attrs:
            self._study.set_user_attr(migration.MARK, True)
        self._study.set_user_attr("format_version", FORMAT_VERSION)
        self._held: dict[int, optuna.Trial] = {}

    def start_from(self, settings: dict[str, Any]) -> None:
        """If no trial has been asked for yet, the first has these settings, and draws the others."""
        if not self._study.get_trials(deepcopy=False):
            self._study.enqueue_trial(settings)

    def trials(self, *states: TrialState) -> list[FrozenTrial]:
        """Those that count towards the total."""
        found = self._study.get_trials(deepcopy=False, states=states or None)
        return [trial for trial in found if trial.number < self.total]

    @property
    def unfinished(self) -> int:
        return self.total - len(self.trials(TrialState.COMPLETE, TrialState.PRUNED, TrialState.FAIL))

    @property
    def splits(self) -> str:
        """As messages name them."""
        splits = self.config.splits or []
        return f"split {splits[0]}" if len(splits) == 1 else f"{len(splits)} splits"

    def best(self) -> FrozenTrial | None:
        return max(self.trials(TrialState.COMPLETE), key=lambda trial: trial.value or 0, default=None)

    def take(self) -> tuple[int, dict[str, Any]] | None:
        """The number and settings of a trial to train, or None if all have been handed out."""
        running = [trial for trial in self.trials(TrialState.RUNNING) if trial.number not in self._held]
        if abandoned := [trial for trial in running if not (self._shared and _leased(trial))]:
            trial = optuna.Trial(self._study, self._id(abandoned[0].number))
        elif len(self.trials()) < self.total or self.trials(TrialState.WAITING):
            trial = self._study.ask()
        else:
            return None
        if trial.number >= self.total:  # another host asked for the last one at the same moment
            trial.set_user_attr("lease", None)
            return None
        self._held[trial.number] = trial
        self.renew_leases()
        # A seed for each trial, or a resumed sweep would draw its first trials all over again.
        entropy = [self.config.seed, trial.number, *(self.config.splits or ())]
        seed = int(np.random.SeedSequence(entropy).generate_state(1)[0])
        self._study.sampler = optuna.samplers.TPESampler(seed=seed, constant_liar=True)
        return trial.number, {name: _suggest(trial, name, each) for name, each in self._space.items()}

    def tell(self, outcome: TrialOutcome) -> None:
        trial = self._held.pop(outcome.number)
        with suppress(UpdateFinishedTrialError):  # someone took it over, and finished first
            for epoch, value in outcome.curve.items():
                self._storage.set_trial_intermediate_value(self._id(trial.number), epoch, value)
            trial.set_user_attr("epochs", outcome.epochs)
            trial.set_user_attr("failure", outcome.failure)
            score = outcome.value if outcome.state == TrialState.COMPLETE else None
            self._study.tell(trial, score, outcome.state, skip_if_finished=True)

    def renew_leases(self, give_up: bool = False) -> None:
        lease = asdict(Owner.new()) | {"renewed": time.time()}
        for trial in list(self._held.values()) if self._shared else ():
            with suppress(UpdateFinishedTrialError):
                trial.set_user_attr("lease", None if give_up else lease)

    def _id(self, number: int) -> int:
        study = self._storage.get_study_id_from_name(self.name)
        return self._storage.get_trial_id_from_study_id_trial_number(study, number)


def begun_earlier(storage: BaseStorage, names: Sequence[str]) -> bool:
    """Whether an earlier release made a study of one of these names."""
    found = (study.user_attrs for study in storage.get_all_studies() if study.study_name in names)
    return any(notes and migration.MARK not in notes for notes in found)


@contextmanager
def keeping_leases(studies: Sequence[Study]) -> Iterator[None]:
    """Show other hosts that this sweep is alive while the block runs."""
    over = threading.Event()

    def renew(give_up: bool = False) -> None:
        for study in studies:
            # The main thread meets the same fault and reports it. A traceback here could show the URL.
            with suppress(Exception):
                study.renew_leases(give_up)

    def beat() -> None:
        while not over.wait(LEASE_SECONDS / 4):
            renew()

    thread = threading.Thread(target=beat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        over.set()
        thread.join()
        renew(give_up=True)


def _leased(trial: FrozenTrial) -> bool:
    assert trial.datetime_start is not None
    just_asked = {"host": "", "pid": 0, "renewed": trial.datetime_start.timestamp()}
    if (lease := trial.user_attrs.get("lease", just_asked)) is None:
        return False
    return not Owner(lease["host"], lease["pid"], "").is_gone(time.time() - lease["renewed"], LEASE_SECONDS)


def _suggest(trial: optuna.Trial, name: str, among: optuna.distributions.BaseDistribution) -> Any:
    """A trial that is taken over keeps the values it has."""
    if isinstance(among, optuna.distributions.CategoricalDistribution):
        return trial.suggest_categorical(name, among.choices)
    if isinstance(among, optuna.distributions.IntDistribution):
        return trial.suggest_int(name, among.low, among.high, step=among.step, log=among.log)
    assert isinstance(among, optuna.distributions.FloatDistribution)
    return trial.suggest_float(name, among.low, among.high, step=among.step, log=among.log)
