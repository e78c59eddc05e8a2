"""Named configurations: a JSON file for each data set, with settings for one or more models."""

import logging
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Literal

from eigen_storage.errors import InputError
from eigen_storage.system.files.outputs import write_json
from eigen_trainer.config.configuration import FORMAT_VERSION, Config, read_table
from eigen_trainer.config.settings import refuse_unknown

log = logging.getLogger(__name__)

FOLDER = Path(__file__).parent


@dataclass(frozen=True)
class Preset:
    """One model's settings, for all splits."""

    model: str
    split_protocol: str
    """The splits that they were chosen on. A preset never changes the splits of a run."""
    origin: Literal["paper", "search"]
    source: str
    """Where in a paper they come from, or the command that found them."""
    val: float | None
    """Their mean validation score, if it has been measured."""
    settings: dict[str, Any]
    fair: float | None = None
    """The same without flattery, as a run's `fair_mean`. It decides between models."""

    def beneath(self, config: Config) -> Config:
        """This model, with these settings wherever `config` has none."""
        if config.split_protocol != self.split_protocol:
            log.info(
                f"The preset for {self.model} was chosen on other splits. "
                f"To use those, pass `split_protocol={self.split_protocol!r}`."
            )
        return replace(config, model=self.model, settings=self.settings | config.settings)


def names() -> list[str]:
    return sorted(path.stem for path in FOLDER.glob("*.json"))


def read(name: str) -> list[Preset]:
    refuse_unknown("preset", [name.lower()], names())
    return [Preset(**entry) for entry in read_table(FOLDER / f"{name.lower()}.json")["presets"]]


def find(name: str, model: str | None, split_protocol: str) -> Preset | None:
    """The best on validation for this model, or among the PP-GNNs. Those chosen on these splits go first."""
    suitable = [p for p in read(name) if (p.model == model if model else p.model.startswith("ppgnn"))]
    return max(
        suitable, key=lambda p: (p.split_protocol == split_protocol, p.fair or p.val or 0), default=None
    )


def choose(name: str, model: str | None, split_protocol: str) -> Preset:
    if preset := find(name, model, split_protocol):
        return preset
    models = ", ".join(sorted({preset.model for preset in read(name)}))
    raise InputError(
        f"The preset {name} has no settings for {model or 'PP-GNN'}. Choose `model` from: {models}."
    )


def save(name: str, preset: Preset) -> None:
    """It replaces the entry with the same model, splits and origin, so a search never displaces a paper."""
    entries = [*(read(name) if name in names() else ()), preset]
    kept = {(each.model, each.split_protocol, each.origin): each for each in entries}
    table = {"format_version": FORMAT_VERSION, "presets": [asdict(kept[key]) for key in sorted(kept)]}
    write_json(FOLDER / f"{name}.json", table)
