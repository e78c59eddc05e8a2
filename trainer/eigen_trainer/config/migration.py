"""From format 1, which release 0.1.0 wrote: it left out some settings while they were at their default."""

import itertools
from collections.abc import Iterator
from typing import Any

VERSION = 1
_LEFT_OUT = {"normalize": "none", "label_smoothing": 0.0, "consistency": 0.0, "knot_penalty": 0.0}
"""That release's defaults, whatever today's are. Only the models with bins had the last."""
_ALWAYS = {"dropout", "lr", "weight_decay", "lr_decay", "lr_decay_every", "epochs", "k", "metric", "select"}
"""A table without these holds a user's own choices, from which nothing was left out."""


def forward(table: dict[str, Any], version: int) -> dict[str, Any]:
    """A configuration, or a checkpoint's description of its fit, with every setting."""
    if version != VERSION or not isinstance(settings := table.get("settings"), dict):
        return table
    return table | {"settings": _left_out(settings) | settings}


def identities(config: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """The tables whose digest may stand for this configuration in a folder or study of that release.

    It kept a default that a search had chosen, and 0 where a user had not written 0.0.
    """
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
