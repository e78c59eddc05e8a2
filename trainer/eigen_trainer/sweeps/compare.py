"""Several models on the same splits: a run or a sweep for each, ranked by validation score."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from eigen_storage.console.terminal import with_flags
from eigen_storage.errors import EigenError, InputError
from eigen_storage.store import Store
from eigen_storage.system.files.outputs import write_json
from eigen_trainer.config import migration, presets
from eigen_trainer.config.configuration import Config, read_table
from eigen_trainer.config.settings import refuse_unknown
from eigen_trainer.data.checks import check_k, trainable_splits
from eigen_trainer.data.stores import with_splits
from eigen_trainer.fitting.planning import suited
from eigen_trainer.models import MODELS, model_name, model_type
from eigen_trainer.models.own import is_own, own_type
from eigen_trainer.runs import folders
from eigen_trainer.runs.results import RunResult
from eigen_trainer.runs.run import run
from eigen_trainer.sweeps.ranking import Comparison, Contender
from eigen_trainer.sweeps.resources import Resources
from eigen_trainer.sweeps.sweep import Search, sweep
from eigen_trainer.sweeps.typesetting import write_tables

log = logging.getLogger(__name__)

Plan = tuple[Config, str]
"""A model's configuration, and where its settings come from."""


def compare(
    store: Store,
    models: Sequence[str],
    common: Config,
    *,
    preset: str | None = None,
    trials: int | None = None,
    resources: Resources,
    out: Path | None = None,
) -> Comparison:
    """Each model takes those of the `common` settings that it has, over its preset or its `trials` trials.

    `["all"]` stands for every model. What `out` already holds is kept, so a later call may add
    models or trials.
    """
    if preset and trials:
        raise InputError("A preset leaves nothing to search. Pass `preset` or `trials`, not both.")
    models = list(MODELS) if list(models) == ["all"] else list(map(model_name, models))
    store = with_splits(store, common.split_protocol)
    common = replace(common, splits=trainable_splits(store, common.splits))
    plans = {model: _plan(model, common, preset, trials) for model in models}
    known = {name for model in models for name in model_type(model).settings_type.names()}
    refuse_unknown("setting", common.settings, known)
    check_k(store, common.settings.get("k") or 0)
    placement = resources.placement()
    jobs = folders.jobs_of("comparison", store, common, tuning="trials" if trials else preset)
    names = [folders.folder_name(store.graph.name, folders.digest(job)) for job in jobs]
    with folders.claim(out or folders.named(Path("comparisons"), names), *jobs) as folder:
        entries, plans = [], _as_trained(store, plans, folder)
        for number, (model, (config, origin)) in enumerate(plans.items(), 1):
            log.info(f"Model {number} of {len(plans)}: {model}")
            # Once a user's class is edited, it alone trains again.
            place = folder / (folders.folder_name(model, own_type(model).source) if is_own(model) else model)
            try:
                if trials:
                    result = sweep(store, config, Search(trials), resources, place).best
                else:
                    result = run(store, config, placement, place)
                entries.append(Contender(model, origin, result))
            except (EigenError, MemoryError, RuntimeError) as error:  # the last is torch out of memory too
                failure = with_flags(str(error)).partition("\n")[0] or "Out of memory."
                log.warning(f"{model} failed: {failure}")
                entries.append(Contender(model, origin, None, failure))
        if all(entry.failure for entry in entries):
            raise InputError(f"Every model failed. For {entries[0].model}: {entries[0].failure}")
        entries += [entry for entry in _earlier(folder) if entry.model not in plans]
        entries.sort(key=lambda entry: (-entry.result.fair_mean if entry.result else 1, entry.model))
        comparison = Comparison(folder, tuple(entries))
        write_tables(comparison)
        write_json(folder / folders.RESULT, comparison.table())
        return comparison


def _as_trained(store: Store, plans: dict[str, Plan], folder: Path) -> dict[str, Plan]:
    """Each by the name of the model that trains. One that an earlier release has begun has no stand-in, and
    does not take the common settings that it has gained since."""
    found = {}
    for model, (config, origin) in plans.items():
        if folders.begun_earlier(folder / model):
            kept = {name: x for name, x in config.settings.items() if name not in migration.gained(model)}
            found[model] = replace(config, settings=kept), origin
        else:
            config = suited(store, config)
            found[config.model] = plans.get(config.model, (config, origin))
    return found


def _earlier(folder: Path) -> list[Contender]:
    """The models that other commands have finished here."""
    rows = read_table(path).get("models", []) if (path := folder / folders.RESULT).exists() else []
    return [
        Contender(row["model"], row["settings"], RunResult.read(folder / row["run"] / folders.RESULT))
        for row in rows
        if "run" in row and (folder / row["run"] / folders.RESULT).exists()
    ]


def _plan(model: str, common: Config, preset: str | None, trials: int | None) -> Plan:
    kind = model_type(model).settings_type
    own = {name: value for name, value in common.settings.items() if name in kind.names()}
    kind.parse(own)  # a bad value is the user's mistake, and not the model's
    config = replace(common, model=model, settings=own)
    if preset and (found := presets.find(preset, model, common.split_protocol)):
        return found.beneath(config), f"preset {preset}"
    return config, f"best of {trials}" if trials else "defaults"
