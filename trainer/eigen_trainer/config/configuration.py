"""A run's configuration: which model, with which settings, on which splits and seeds."""

import json
import tomllib
from collections.abc import Container, Mapping
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, NonNegativeInt
from pydantic.dataclasses import dataclass

from eigen_storage.errors import InputError
from eigen_trainer.config import migration
from eigen_trainer.config.settings import STRICT, Explained, refuse_unknown

FORMAT_VERSION = 2
"""Of everything the trainer writes: configurations, checkpoints, run folders and studies."""
CONFIG = "config.json"


def _different(splits: list[int]) -> list[int]:
    if not 0 < len(splits) == len(set(splits)):
        raise ValueError
    return splits


_Splits = Annotated[list[NonNegativeInt], AfterValidator(_different)]
_PerSplit = dict[Annotated[str, Field(pattern=r"^\d+$")], dict[str, Any]]


@dataclass(frozen=True, config=STRICT)
class Config(Explained):
    """The content of a --config file. A run has one fit for each split and seed."""

    model: str = Field(default="ppgnn-plus", description="a model's name")
    settings: dict[str, Any] = Field(default={}, description="a table of settings")
    splits: _Splits | None = Field(default=None, description="a list of different split numbers from 0")
    """None stands for all of the store's."""
    seed: NonNegativeInt = 0
    repeats: int = Field(default=1, ge=1, le=10_000)
    """How many seeds, counting up from `seed`."""
    per_split: _PerSplit = Field(default={}, description="a table from split numbers to settings")
    """Settings that replace the common ones on one split."""
    split_protocol: Literal["published", "balanced"] = "published"
    """What `splits` counts: the store's own, or those of `eigen_storage.records.splits.class_balanced`."""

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

    def as_it_was(self, searched: Container[str] = ()) -> Config:
        """What the command that gives this configuration gave in earlier releases."""
        former = migration.former_defaults(self.model.lower())
        implied = {name: value for name, value in former.items() if name not in searched}
        return replace(self, settings=implied | self.settings)

    def settings_on(self, split: int) -> dict[str, Any]:
        return self.settings | self.per_split.get(str(split), {})

    def table(self) -> dict[str, Any]:
        return {"format_version": FORMAT_VERSION, **asdict(self)}


def read_entries(path: Path) -> dict[str, Any]:
    """The fields of `Config` that a file sets."""
    table = read_table(path)
    check_version(version := table.pop("format_version", FORMAT_VERSION), path)
    refuse_unknown(f"key in {path} named", table, [each.name for each in fields(Config)])
    return migration.forward(table, version)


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
    if version not in (migration.VERSION, FORMAT_VERSION):
        raise InputError(
            f"{source} has format {version!r}, and this release reads up to {FORMAT_VERSION}. "
            "Upgrade eigen-service."
        )
