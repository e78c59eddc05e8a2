"""A run's configuration: which model, with which settings, on which splits and seeds."""

import json
import tomllib
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from eigen_storage.errors import InputError
from eigen_trainer.config.settings import Valid, one_of, refuse_unknown, whole

FORMAT_VERSION = 1
"""Of everything the trainer writes: configurations, checkpoints, run folders and studies."""
CONFIG = "config.json"

_TABLE = Valid("a table of settings", lambda value: isinstance(value, dict))
_VALID = {
    "model": Valid("a model's name", lambda value: isinstance(value, str)),
    "settings": _TABLE,
    "splits": Valid(
        "a list of different split numbers from 0",
        lambda x: (
            x is None or (isinstance(x, list) and all(map(whole(0).holds, x)) and 0 < len(x) == len({*x}))
        ),
    ),
    "split_protocol": one_of("published", "balanced"),
    "seed": whole(0),
    "repeats": whole(1, 10_000),
    "per_split": Valid(
        "a table from split numbers to tables of settings",
        lambda x: _TABLE.holds(x) and all(str(key).isdecimal() and _TABLE.holds(x[key]) for key in x),
    ),
}


@dataclass(frozen=True)
class Config:
    """The content of a --config file. A run has one fit for each split and seed."""

    model: str = "ppgnn-plus"
    settings: dict[str, Any] = field(default_factory=dict)
    splits: list[int] | None = None
    """None stands for all of the store's."""
    seed: int = 0
    repeats: int = 1
    """How many seeds, counting up from `seed`."""
    per_split: dict[str, dict[str, Any]] = field(default_factory=dict)
    """Settings that replace the common ones on one split."""
    split_protocol: str = "published"
    """What `splits` counts: the store's own, or those of `eigen_storage.records.splits.class_balanced`."""

    def __post_init__(self) -> None:
        for name, valid in _VALID.items():
            if not valid.holds(value := getattr(self, name)):
                raise InputError(f"{name} must be {valid.description}, not {value!r}.")

    @classmethod
    def read(cls, path: Path) -> Config:
        return cls(**read_entries(path))

    def overridden(self, settings: Mapping[str, Any], **options: Any) -> Config:
        """With these settings on every split, and those of the options that are not None."""
        per_split = {
            split: {name: value for name, value in own.items() if name not in settings}
            for split, own in self.per_split.items()
        }
        given = {name: value for name, value in options.items() if value is not None}
        return replace(self, settings={**self.settings, **settings}, per_split=per_split, **given)

    def settings_on(self, split: int) -> dict[str, Any]:
        return self.settings | self.per_split.get(str(split), {})

    def table(self) -> dict[str, Any]:
        return {"format_version": FORMAT_VERSION, **asdict(self)}

    def identity(self) -> dict[str, Any]:
        """What folders and studies are recognised by. Not all of them name the published protocol."""
        table = self.table()
        if self.split_protocol == "published":
            del table["split_protocol"]
        return table


def read_entries(path: Path) -> dict[str, Any]:
    """The fields of `Config` that a file sets."""
    table = read_table(path)
    check_version(table.pop("format_version", FORMAT_VERSION), path)
    refuse_unknown(f"key in {path} named", table, [each.name for each in fields(Config)])
    return table


def read_table(path: Path) -> dict[str, Any]:
    """A TOML file if its name says so, and JSON otherwise."""
    toml = path.suffix.lower() == ".toml"
    try:
        text = path.read_text(encoding="utf-8-sig")
        table = tomllib.loads(text) if toml else json.loads(text)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except ValueError as error:
        raise InputError(f"{path} is not valid {'TOML' if toml else 'JSON'}: {error}.") from error
    if not isinstance(table, dict):
        raise InputError(f"{path} must hold one JSON object.")
    return table


def check_version(version: Any, source: object) -> None:
    if version != FORMAT_VERSION:
        raise InputError(
            f"{source} has format {version!r}, and this release reads {FORMAT_VERSION}. "
            "Upgrade eigen-service."
        )
