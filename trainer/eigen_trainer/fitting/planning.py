"""From a configuration to the fits that it asks for, with every default filled in and checked."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from eigen_storage.errors import InputError
from eigen_storage.records.spectrum import end_sizes
from eigen_storage.store import Store
from eigen_trainer.config.configuration import Config
from eigen_trainer.config.settings import Settings, refuse_unknown
from eigen_trainer.data.checks import check_k, check_metric, supervision, trainable_splits
from eigen_trainer.data.features import MOST_VECTORS, has_features
from eigen_trainer.data.problem import Problem
from eigen_trainer.fitting.fit import FitSpec
from eigen_trainer.models import model_name, model_type

log = logging.getLogger(__name__)


def complete(store: Store, config: Config) -> Config:
    """`filled`, with notices of what may surprise."""
    asked = suited(store, config)
    config = filled(store, asked)
    if asked.settings.get("k") and config.settings["k"] is None:
        log.info(f"{config.model} uses no eigenpairs, so k has no effect on it.")
    if model_type(config.model).reads_features and not has_features(store):
        log.info(
            f"{store.path} has no node features, so its eigenvectors stand in "
            f"(the whole eigenspaces among the first {MOST_VECTORS} of each end)."
        )
    if store.graph.classes == 1:
        log.warning(f"All labels in {store.path} are the same, so every model will score 100%.")
    return config


def filled(store: Store, config: Config) -> Config:
    """The same run with nothing left to a default, so that a later release repeats it too."""
    config = suited(store, config)
    settings = _settings(store, config.model, config.settings)
    if any("metric" in own for own in config.per_split.values()):
        raise InputError("The metric must be the same on every split. Move it out of per_split.")
    _, splits = supervision(store)
    refuse_unknown("split in per_split named", config.per_split, map(str, range(len(splits))))
    for own in config.per_split.values():  # those of splits that are left out go into config.json too
        model_type(config.model).settings_type.parse(own)
    return replace(config, settings=settings.model_dump(), splits=trainable_splits(store, config.splits))


def suited(store: Store, config: Config) -> Config:
    """With its model's name as `MODELS` has it, or with the model that stands in for that on this store."""
    model = model_type(config.model)
    if (name := model.stand_in(store, config.settings)) is None:
        return replace(config, model=model_name(config.model))
    known = model_type(name).settings_type.names()

    def kept(settings: dict[str, Any]) -> dict[str, Any]:
        model.settings_type.parse(settings)
        return {key: value for key, value in settings.items() if key in known}

    idle = ", ".join(key for key in config.settings if key not in known)
    log.info(f"{store.path} has no node features, so {name} trains{f', without {idle}' if idle else ''}.")
    per_split = {split: kept(own) for split, own in config.per_split.items()}
    return replace(config, model=name, settings=kept(config.settings), per_split=per_split)


def fit_specs(store: Store, config: Config) -> list[FitSpec]:
    """The fits of a completed configuration."""
    specs = []
    for split in config.splits or ():
        settings = _settings(store, config.model, config.settings_on(split))
        check_k(store, settings.k or 0)
        check_metric(store, config.settings["metric"], split)
        specs += [FitSpec(config.model, settings, split, config.seed + r) for r in range(config.repeats)]
    return specs


def _settings(store: Store, name: str, values: Mapping[str, Any]) -> Settings:
    """With the store's defaults. A model that uses no eigenpairs has no k."""
    model = model_type(name)
    settings = model.completed(store, model.settings_type.parse(values))
    k = (store.spectrum.k if settings.k is None else settings.k) if model.spectral else None
    return settings.model_copy(update={"k": k, "metric": settings.metric or store.graph.metric})


def largest_k(specs: Sequence[FitSpec]) -> int:
    return max(spec.settings.k or 0 for spec in specs)


def announce_bands(problem: Problem, k: int) -> None:
    if not k:
        return
    top, bottom = map(len, problem.bands(k))
    left_out = sum(end_sizes(problem.graph.nodes, k).values()) - top - bottom
    why = (
        f"; {left_out:,} more lie in an eigenspace that the cut splits, and are left out" if left_out else ""
    )
    log.info(f"k={k} gives {top:,} top and {bottom:,} bottom eigenvectors{why}.")
