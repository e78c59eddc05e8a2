"""Search spaces. Each setting has a list of choices, or a range: {low, high} with an optional log or step."""

from collections.abc import Mapping
from typing import Any

from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)

from eigen_storage.errors import InputError
from eigen_storage.store import Store
from eigen_trainer.config.configuration import Config
from eigen_trainer.config.settings import refuse_unknown
from eigen_trainer.data.checks import check_k, holds
from eigen_trainer.models import model_type
from eigen_trainer.models.base import Model

Space = dict[str, BaseDistribution]


def search_space(store: Store, config: Config, table: Mapping[str, Any] | None) -> Space:
    """The user's table or the model's own, less the settings that `config` fixes."""
    model = model_type(config.model)
    if table is None:
        table = dict(model.space)
        if "k" in table:  # the model's choices must serve any store
            table["k"] = sorted({k if holds(store, k) else store.spectrum.k for k in table["k"]})
    # Trials that are scored in different ways could not be compared.
    barred = {"metric"} if model.spectral else {"metric", "k"}
    searchable = model.settings_type.names() - barred
    refuse_unknown("setting to search named", table, searchable)
    space = {
        name: _distribution(store, model, name, entry)
        for name, entry in table.items()
        if name not in config.settings
    }
    if not space:
        raise InputError(
            "There is nothing to search. Leave a setting of the space free, or use `trainer run`."
        )
    return space


def first_trial(config: Config, space: Space) -> dict[str, Any]:
    """The settings of a completed configuration that the space holds. A search starts from them."""
    return {name: x for name, x in config.settings.items() if name in space and _holds(space[name], x)}


def _holds(among: BaseDistribution, value: Any) -> bool:
    if isinstance(among, CategoricalDistribution):
        return value in among.choices
    assert isinstance(among, FloatDistribution | IntDistribution)
    return value is not None and among.low <= value <= among.high


def largest_k(store: Store, config: Config, space: Space) -> int:
    match space.get("k"):
        case CategoricalDistribution(choices=choices):
            return max(int(store.spectrum.k if k is None else k) for k in choices)
        case IntDistribution(high=high):
            return high
    return config.settings["k"] or 0


def _distribution(store: Store, model: type[Model], name: str, entry: Any) -> BaseDistribution:
    settings, listed = model.settings_type, isinstance(entry, list) and entry
    if not listed and not (isinstance(entry, dict) and {"low", "high"} == entry.keys() - {"log", "step"}):
        raise InputError(
            f"The space for {name} must be a list of choices, or a table with low, high and "
            f"perhaps log or step, not {entry!r}."
        )
    for value in entry if listed else (entry["low"], entry["high"]):
        model.completed(store, settings.parse({name: value}))
        if name == "k" and value:
            check_k(store, value)
    if listed:
        return CategoricalDistribution(entry)
    try:
        ends = (settings.parse({name: entry[end]}).model_dump()[name] for end in ("low", "high"))
        if not all(isinstance(each, int) for each in ends):
            return FloatDistribution(**entry)
        if type(step := entry.get("step", 1)) is not int or step < 1:
            raise ValueError("its step must be a whole number from 1.")
        return IntDistribution(**entry)
    except (ValueError, TypeError) as error:
        raise InputError(f"The range for {name} cannot be used: {error}") from error
