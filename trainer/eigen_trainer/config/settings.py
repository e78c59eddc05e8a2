"""Hyperparameters: what each means, which values it takes, and how text becomes one."""

import json
from collections.abc import Callable, Iterable, Mapping
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeInt,
    TypeAdapter,
    ValidationError,
    ValidationInfo,
    field_validator,
)

from eigen_storage.errors import InputError

Count = Annotated[int, Field(ge=1)]
Order = Annotated[int, Field(ge=0, le=256)]
Depth = Annotated[int, Field(ge=1, le=256)]
Epochs = Annotated[int, Field(ge=1, le=10**7)]
Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]
Fraction = Annotated[float, Field(ge=0, le=1)]
Rate = Annotated[float, Field(ge=0, lt=1)]
Select = Literal["score", "loss"]
Normalize = Literal["none", "rows", "auto"]

STRICT = ConfigDict(strict=True, extra="forbid", allow_inf_nan=False)
_KINDS = {"integer": "a whole number", "number": "a number", "boolean": "true or false"}
_CONSTANTS = {"True": True, "False": False, "None": None}
_BOUNDS = {"minimum": "from", "exclusiveMinimum": "above", "maximum": "to", "exclusiveMaximum": "to below"}


class Explained:
    """Makes a pydantic class refuse a value in one line, with the field's description or else its range."""

    @field_validator("*", mode="wrap")
    @classmethod
    def _explain(cls, value: Any, validate: Callable[[Any], Any], info: ValidationInfo) -> Any:
        try:
            return validate(value)
        except ValidationError:
            field = TypeAdapter(cls).json_schema()["properties"][info.field_name]
            takes = field.get("description") or _in_words(field.get("anyOf", [field])[0])
            raise InputError(f"{info.field_name} must be {takes}, not {value!r}.") from None


def _in_words(schema: dict[str, Any]) -> str:
    if "enum" in schema:
        return "one of " + ", ".join(schema["enum"])
    bounds = (f"{word} {schema[key]}" for key, word in _BOUNDS.items() if key in schema)
    return " ".join([_KINDS[schema["type"]], *bounds])


class Settings(Explained, BaseModel):
    """What every model has. The defaults are the PP-GNN paper's protocol; docs/training.md explains each.

    A subclass takes a setting away by making it a `ClassVar`.
    """

    model_config = STRICT | ConfigDict(frozen=True, defer_build=True)

    hidden: Count = 64
    dropout: Rate = 0.5
    lr: Positive = 0.01
    weight_decay: NonNegative = 5e-4
    lr_decay: Fraction = 0.99
    lr_decay_every: Count = 50
    epochs: Epochs = 1000
    patience: Epochs = 200
    k: NonNegativeInt | None = None
    metric: Literal["accuracy", "macro_f1", "roc_auc"] | None = None
    select: Select = "score"
    normalize: Normalize = "none"
    label_smoothing: Rate = 0.0
    consistency: NonNegative = 0.0

    @classmethod
    def names(cls) -> set[str]:
        return set(cls.model_fields)

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        refuse_unknown("setting", values, cls.names())
        return cls(**values)


class LinearSettings(Settings):
    """For models without a hidden layer."""

    hidden: ClassVar[int] = 0  # type: ignore[misc]


class BaselineSettings(Settings):
    """What helps the default model and is not its own idea, so that a comparison is one of models."""

    select: Select = "loss"
    normalize: Normalize = "auto"
    label_smoothing: Rate = 0.05


class FeaturelessSettings(LinearSettings):
    """For models that read the training labels, and no features."""

    normalize: ClassVar[Normalize] = "none"  # type: ignore[misc]
    weight_decay: ClassVar[float] = 0.0  # type: ignore[misc]
    lr: Positive = 0.02
    select: Select = "loss"
    label_smoothing: Rate = 0.05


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
    if text in _CONSTANTS:
        return _CONSTANTS[text]
    for read in (int, float, json.loads):
        try:
            return read(text)
        except ValueError:
            continue
    return text
