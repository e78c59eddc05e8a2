"""The root attributes of a store, which list every file's size and checksum and carry their own."""

import json
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from storage.errors import StoreError

FORMAT = "eigen-service-store"
FORMAT_VERSION = 1
METADATA = "zarr.json"


def file_entry(content: bytes | np.ndarray) -> dict[str, Any]:
    """What the manifest says of a file with this content."""
    view = memoryview(content)  # type: ignore[arg-type]
    return {"bytes": view.nbytes, "xxh3": xxhash.xxh3_64_hexdigest(view)}


def seal(attributes: Mapping[str, Any]) -> dict[str, Any]:
    """The attributes as JSON gives them back, with the format's name and version and their checksum."""
    named = {"format": FORMAT, "format_version": FORMAT_VERSION, **attributes}
    plain = json.loads(json.dumps(named, default=lambda x: x.item() if isinstance(x, np.generic) else str(x)))
    return plain | {"checksum": _checksum(plain)}


def read_attributes(root: Path) -> dict[str, Any]:
    """The root attributes, if they are whole and of a format that this release reads."""
    if not is_store(root):
        raise StoreError(f"{root} is not an eigen-service store.")
    try:
        document = json.loads((root / METADATA).read_bytes())
        attributes = document["attributes"]
        if (version := attributes["format_version"]) > FORMAT_VERSION:
            raise StoreError(
                f"{root} is from a newer release: its format is {version}, and this release reads "
                f"{FORMAT_VERSION}. Upgrade eigen-service, or compute it again with --overwrite."
            )
        found = (document["zarr_format"], document["node_type"], attributes.pop("checksum"))
    except FileNotFoundError:
        raise damaged(root, METADATA, "is missing") from None
    except (ValueError, LookupError, TypeError):
        raise damaged(root, METADATA, "cannot be parsed") from None
    if found != (3, "group", _checksum(attributes)):
        raise damaged(root, METADATA, "fails its checksum")
    return attributes


def is_store(root: Path) -> bool:
    """Whether a store was written here. Its ends name the format too, so a damaged one is recognised."""
    for group in ("", "top", "bottom"):
        with suppress(FileNotFoundError, NotADirectoryError, IsADirectoryError):
            if f'"{FORMAT}"'.encode() in (root / group / METADATA).read_bytes():
                return True
    return False


def damaged(root: Path, name: str, fault: str) -> StoreError:
    return StoreError(f"The store is damaged: {root / name} {fault}. Compute it again with --overwrite.")


def _checksum(attributes: Mapping[str, Any]) -> str:
    return xxhash.xxh3_64_hexdigest(json.dumps(attributes, sort_keys=True).encode())


class CheckedFiles:
    """The only way to a store's bytes: a file is hashed on first use, and again if it has changed since."""

    def __init__(self, root: Path, entries: Mapping[str, Mapping[str, Any]]) -> None:
        self.root = root.absolute()
        self.entries = entries
        self._passed: dict[str, tuple[int, int]] = {}

    def check_sizes(self) -> None:
        for name in self.entries:
            self._check_size(name)

    def check_contents(self) -> None:
        self._passed.clear()
        for name in self.entries:
            self.map(name)

    def map(self, name: str) -> np.memmap:
        """The file's bytes, copy-on-write. Each call maps anew, so one caller's edits never reach another."""
        self._check_size(name)
        with (self.root / name).open("rb") as file:
            status = os.fstat(file.fileno())
            content = np.memmap(file, np.uint8, mode="c")
        version = (status.st_ino, status.st_ctime_ns)
        if self._passed.get(name) != version:
            if file_entry(content) != self.entries[name]:
                raise damaged(self.root, name, "fails its checksum")
            self._passed[name] = version
        return content

    def _check_size(self, name: str) -> None:
        try:
            size = (self.root / name).stat().st_size
        except (FileNotFoundError, NotADirectoryError):
            raise damaged(self.root, name, "is missing") from None
        if size != (expected := self.entries[name]["bytes"]):
            raise damaged(self.root, name, f"has {size:,} bytes instead of {expected:,}")
