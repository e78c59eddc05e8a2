"""Converted copies of data sets in the user's cache folder, so that a second load parses nothing.

A copy is `converted/NAME/KEY-CHECKSUM.npz`: KEY hashes the raw files, and CHECKSUM the copy itself.
"""

import hashlib
import json
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import numpy as np
import xxhash

from eigen_storage.records.graph import Graph
from eigen_storage.records.packing import describe, pack, unpack
from eigen_storage.system.files.folders import user_cache
from eigen_storage.system.files.publishing import scratch_folder

# Raise this when a loader's output changes.
CONVERSION_VERSION = 2


def content_key(files: Iterable[Path]) -> str:
    return xxhash.xxh3_128_hexdigest(repr([CONVERSION_VERSION, *map(_checksum, files)]).encode())


def load_copy(name: str, key: str) -> Graph | None:
    """The graph that was converted from the same raw files, if an intact copy is there."""
    with suppress(OSError):
        for file in _folder(name).glob(f"{key}-*.npz"):
            if file.name == _file_name(key, file):
                with np.load(file) as copy:
                    return unpack(dict(copy), json.loads(copy["about"].item()))
    return None


def save_copy(name: str, key: str, graph: Graph) -> None:
    """Keep a copy in place of any older one. Failing to only costs the next load some time."""
    folder = _folder(name)
    with suppress(OSError), scratch_folder(folder / "copy") as scratch:
        file = scratch / "copy.npz"
        np.savez(file, about=json.dumps(describe(graph)), **pack(graph))  # type: ignore[arg-type]
        for older in folder.glob("*.npz"):
            older.unlink(missing_ok=True)
        file.replace(folder / _file_name(key, file))


def _folder(name: str) -> Path:
    return user_cache() / "converted" / name


def _file_name(key: str, file: Path) -> str:
    return f"{key}-{_checksum(file)}.npz"


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()  # type: ignore[arg-type]
