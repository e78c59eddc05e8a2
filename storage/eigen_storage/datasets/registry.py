"""The data sets by name."""

import difflib
import os
import re
from dataclasses import dataclass
from pathlib import Path

from eigen_storage.datasets.source import Source
from eigen_storage.datasets.sources import (
    digits,
    facebook,
    flickr,
    geom_gcn,
    gnn_benchmark,
    heterophilous,
    ogb,
    planetoid,
    wiki_cs,
)
from eigen_storage.errors import InputError
from eigen_storage.system.files.folders import expand_home, user_cache

LAYOUTS = (digits, geom_gcn, planetoid, gnn_benchmark, wiki_cs, flickr, facebook, heterophilous, ogb)
SOURCES: dict[str, Source] = {name: source for layout in LAYOUTS for name, source in layout.SOURCES.items()}


@dataclass(frozen=True)
class Listing:
    name: str
    description: str
    present: bool
    """Whether it loads without a download."""


def catalogue(data_root: Path | str | None = None) -> list[Listing]:
    """Every data set, and whether its files are under `data_root`, which defaults as in `load_dataset`."""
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


def raw_folder(source: Source, data_root: Path | str | None) -> Path:
    default = os.environ.get("EIGEN_DATA_ROOT") or user_cache() / "data"
    return expand_home(default if data_root is None else data_root) / source.folder


def missing_files(source: Source, folder: Path) -> list[str]:
    return [name for name in source.files if not (folder / name).is_file()]


def _letters(name: str) -> str:
    return re.sub(r"[-_ ]", "", name.lower())
