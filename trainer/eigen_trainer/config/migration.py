"""Reading what earlier releases wrote. It has none of the settings that came later, and format 1, of release
0.1.0, also left out some while they were at their default."""

import itertools
from collections.abc import Iterator
from typing import Any

VERSION = 1
MARK = "own_defaults"
"""In the manifest of a folder, and on a study, that no earlier release began. Whatever former defaults those
hold were asked for."""
_LEFT_OUT = {"normalize": "none", "label_smoothing": 0.0, "consistency": 0.0, "knot_penalty": 0.0}
"""That release's defaults, whatever today's are. Only the models with bins had the last."""
_ALWAYS = {"dropout", "lr", "weight_decay", "lr_decay", "lr_decay_every", "epochs", "k", "metric", "select"}
"""A table without these holds a user's own choices, from which nothing was left out."""
_BASELINES = (
    "lr mlp gcn sgc appnp gprgnn lgc bernnet gfir gcnii arma fagcn supergat mixhop gcn-jk h2gcn adagnn"
)
_PLAIN = {"residual": False, "batch_norm": False}
_ADDED: dict[str, dict[str, Any]] = {
    "ppgnn-plus": {"deep": 0, "layers": None, "deep_dropout": None, "deep_decay": None, "labels": 0},
    "gcn": _PLAIN,
    "gcn-jk": _PLAIN,
}
"""The later settings, at the values that make each model what it was."""


def gained(model: str) -> set[str]:
    """Its later settings that other models had before it, so that a comparison could be given them."""
    return {"layers"} & _ADDED.get(model, {}).keys()


def former_defaults(model: str) -> dict[str, Any]:
    """The settings that a command of an earlier release implied, and one of today's does not."""
    plain = (
        {"normalize": "none", "label_smoothing": 0.0, "select": "score"}
        if model in _BASELINES.split()
        else {}
    )
    return plain | ({"layers": 2} if model == "gcn" else {}) | _ADDED.get(model, {})


def forward(table: dict[str, Any], version: int) -> dict[str, Any]:
    """A configuration, or a checkpoint's description of its fit, with every setting."""
    if not (isinstance(settings := table.get("settings"), dict) and settings.keys() >= _ALWAYS):
        return table
    added = _ADDED.get(str(table.get("model")), {})
    return table | {"settings": added | (_left_out(settings) if version == VERSION else {}) | settings}


def identities(config: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """The tables whose digest may stand for this configuration in a folder or study of an earlier release.

    Release 0.1.0 kept a default that a search had chosen, and 0 where a user had not written 0.0.
    """
    added = _ADDED.get(config["model"], {})
    if added and config["settings"].items() >= added.items():
        settings = {name: value for name, value in config["settings"].items() if name not in added}
        yield (config := config | {"settings": settings})
    left_out = _left_out(config["settings"])

    def spellings(name: str, value: Any) -> Iterator[dict[str, Any]]:
        yield {name: value}
        if isinstance(value, float) and value.is_integer():
            yield {name: int(value)}
        if (name, value) in left_out.items():
            yield {}

    rest = {key: x for key, x in config.items() if (key, x) != ("split_protocol", "published")}
    for parts in itertools.product(*itertools.starmap(spellings, config["settings"].items())):
        settings = {name: value for part in parts for name, value in part.items()}
        yield rest | {"format_version": VERSION, "settings": settings}


def _left_out(settings: dict[str, Any]) -> dict[str, Any]:
    if not settings.keys() >= _ALWAYS:
        return {}
    return {name: x for name, x in _LEFT_OUT.items() if name != "knot_penalty" or "bins" in settings}
