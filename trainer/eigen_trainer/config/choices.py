"""From what a user chose to one configuration: defaults < preset < file < settings and options."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from eigen_trainer.config import presets
from eigen_trainer.config.configuration import Config, read_entries


def configure(
    settings: Mapping[str, Any], preset: str | None = None, file: Path | None = None, **options: Any
) -> Config:
    """`options` are fields of `Config`. None leaves one as the file has it."""
    written = read_entries(file) if file else {}
    config = Config(**written).overridden(settings, **options)
    if preset is None:
        return config
    model = options.get("model") or written.get("model")
    return presets.choose(preset, model and model.lower(), config.split_protocol).beneath(config)
