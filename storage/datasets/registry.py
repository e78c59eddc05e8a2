"""The data sets by name."""

import difflib
import re
from dataclasses import dataclass
from pathlib import Path

from storage.datasets import digits, filtered, ogb, pyg
from storage.datasets.source import Source
from storage.errors import InputError
from storage.folders import expand_home, user_cache

SOURCES: dict[str, Source] = digits.SOURCES | pyg.SOURCES | filtered.SOURCES | ogb.SOURCES


@dataclass(frozen=True)
class Listing:
    name: str
    description: str
    present: bool
    """Whether it loads without a download."""


def catalogue(data_root: Path | None = None) -> list[Listing]:
    """Every data set, and whether its files are under `data_root`."""
    return [
        Listing(name, source.description, not missing_files(source, raw_folder(source, data_root)))
        for name, source in SOURCES.items()
    ]


def canonical_name(name: str) -> str:
    """The listed spelling of a name. Letter case, hyphens, underscores and spaces do not matter."""
    names = {_letters(known): known for known in SOURCES}
    wanted = _letters(name)
    if wanted in names:
        return names[wanted]
    near = difflib.get_close_matches(wanted, names, cutoff=0.7) or [key for key in names if wanted in key][:3]
    hint = f"Did you mean {' or '.join(names[key] for key in near)}? " if wanted and near else ""
    raise InputError(f"There is no data set named {name!r}. {hint}`eigen-service datasets` lists them all.")


def raw_folder(source: Source, data_root: Path | None) -> Path:
    return expand_home(data_root or user_cache() / "data") / source.folder


def missing_files(source: Source, folder: Path) -> list[str]:
    return [name for name in source.files if not (folder / name).is_file()]


def _letters(name: str) -> str:
    return re.sub(r"[-_ ]", "", name.lower())
