"""From a configuration to the fits that it asks for, with every default filled in and checked."""

import logging
from collections.abc import Sequence
from dataclasses import asdict, replace

from storage.errors import InputError
from storage.spectrum import end_sizes
from storage.store import Store
from trainer.checks import check_k, check_metric, trainable_splits
from trainer.config import Config
from trainer.fitting.fit import FitSpec
from trainer.models import model_type
from trainer.problem import Problem

log = logging.getLogger(__name__)


def complete(store: Store, config: Config) -> Config:
    """The same run with nothing left to a default, so that a later release repeats it too."""
    settings = model_type(config.model).settings_type.parse(config.settings)
    settings = replace(
        settings, k=settings.k or store.spectrum.k, metric=settings.metric or store.graph.metric
    )
    if any("metric" in own for own in config.per_split.values()):
        raise InputError("The metric must be the same on every split. Move it out of per_split.")
    return replace(config, settings=asdict(settings), splits=trainable_splits(store, config.splits))


def fit_specs(store: Store, config: Config) -> list[FitSpec]:
    """The fits of a completed configuration."""
    specs = []
    for split in config.splits or ():
        settings = model_type(config.model).settings_type.parse(config.settings_on(split))
        settings = replace(settings, k=settings.k or store.spectrum.k)
        check_k(store, settings.k or 0)
        check_metric(store, config.settings["metric"], split)
        specs += [FitSpec(config.model, settings, split, config.seed + r) for r in range(config.repeats)]
    return specs


def largest_k(specs: Sequence[FitSpec]) -> int:
    return max(spec.settings.k or 0 for spec in specs)


def announce_bands(problem: Problem, k: int) -> None:
    top, bottom = map(len, problem.bands(k))
    left_out = sum(end_sizes(problem.graph.nodes, k).values()) - top - bottom
    why = (
        f"; {left_out:,} more lie in an eigenspace that the cut splits, and are left out" if left_out else ""
    )
    log.info(f"k={k} gives {top:,} top and {bottom:,} bottom eigenvectors{why}.")
