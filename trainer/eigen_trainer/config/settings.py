"""Hyperparameters: what each means, which values it takes, and how text becomes one."""

import json
import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar, Self

from eigen_storage.errors import InputError


@dataclass(frozen=True)
class Valid:
    """A set of values, and its description for messages."""

    description: str
    holds: Callable[[Any], bool]

    def check(self, name: str, value: Any) -> None:
        if not self.holds(value):
            raise InputError(f"{name} must be {self.description}, not {value!r}.")


def whole(low: int, high: int | None = None) -> Valid:
    text = f"a whole number from {low}" + (f" to {high}" if high else "")
    return Valid(text, lambda value: type(value) is int and low <= value <= (high or value))


def _real(description: str, holds: Callable[[float], bool]) -> Valid:
    return Valid(description, lambda x: type(x) in (int, float) and abs(x) <= sys.float_info.max and holds(x))


def one_of(*words: str) -> Valid:
    return Valid("one of " + ", ".join(words), lambda value: value in words)


POSITIVE = _real("a number above 0", lambda x: x > 0)
NON_NEGATIVE = _real("a number from 0", lambda x: x >= 0)
FRACTION = _real("a number from 0 to 1", lambda x: 0 <= x <= 1)
RATE = _real("a number from 0 to below 1", lambda x: 0 <= x < 1)
ORDER = whole(0, 256)
DEPTH = whole(1, 256)


def setting(default: Any, valid: Valid, switch: bool = False) -> Any:
    """A field of a `Settings` class. If the default is None, None is valid too.

    A `switch` is off by default, and is written into configurations only when it is on. Run folders and
    studies are known by their configuration, so a model can gain one without disowning them.
    """
    return field(default=default, metadata={"valid": valid, "switch": switch})


@dataclass(frozen=True)
class Settings:
    """What every model has. The defaults are the PP-GNN paper's protocol; docs/training.md explains each.

    A subclass takes a setting away by making it a `ClassVar`.
    """

    hidden: int = setting(64, whole(1))
    dropout: float = setting(0.5, RATE)
    lr: float = setting(0.01, POSITIVE)
    weight_decay: float = setting(5e-4, NON_NEGATIVE)
    lr_decay: float = setting(0.99, FRACTION)
    lr_decay_every: int = setting(50, whole(1))
    epochs: int = setting(1000, whole(1, 10**7))
    patience: int = setting(200, whole(1, 10**7))
    k: int | None = setting(None, whole(1))
    metric: str | None = setting(None, one_of("accuracy", "macro_f1", "roc_auc"))
    select: str = setting("score", one_of("score", "loss"))
    normalize: str = setting("none", one_of("none", "rows", "auto"), switch=True)
    label_smoothing: float = setting(0.0, RATE, switch=True)
    consistency: float = setting(0.0, NON_NEGATIVE, switch=True)

    def __post_init__(self) -> None:
        for each in fields(self):
            value, valid = getattr(self, each.name), each.metadata["valid"]
            if not (value is None and each.default is None):
                valid.check(f"The setting {each.name}", value)

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        refuse_unknown("setting", values, [each.name for each in fields(cls)])
        return cls(**values)

    def table(self) -> dict[str, Any]:
        """As a configuration holds them."""
        pairs = ((each, getattr(self, each.name)) for each in fields(self))
        return {each.name: x for each, x in pairs if not (each.metadata["switch"] and x == each.default)}


@dataclass(frozen=True)
class LinearSettings(Settings):
    """For models without a hidden layer."""

    hidden: ClassVar[int] = 0  # type: ignore[misc]


def inherited(name: str, default: Any) -> Any:
    """One of the settings that every model has, with another default."""
    return setting(default, next(each.metadata["valid"] for each in fields(Settings) if each.name == name))


def refuse_unknown(kind: str, names: Iterable[str], known: Iterable[str]) -> None:
    choices = sorted(known)
    for name in names:
        if name not in choices:
            raise InputError(f"There is no {kind} {name!r}. Choose from: {', '.join(choices)}.")


def assignments(texts: Iterable[str]) -> dict[str, Any]:
    """Settings as they are typed after --set.

    >>> assignments(["hidden=32", "lr=.5e-2", "init=random", "k=null"])
    {'hidden': 32, 'lr': 0.005, 'init': 'random', 'k': None}
    """
    values = {}
    for text in texts:
        name, equals, value = text.partition("=")
        if not equals:
            raise InputError(f"--set takes NAME=VALUE, such as hidden=64, not {text!r}.")
        values[name.strip().replace("-", "_")] = _literal(value.strip())
    return values


def _literal(text: str) -> Any:
    for read in (int, float, json.loads):
        try:
            return read(text)
        except ValueError:
            continue
    return text
