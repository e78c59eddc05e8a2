"""The only way to a store's bytes."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from eigen_storage.errors import DamagedError
from eigen_storage.store.manifest import Attributes, damaged, file_entry
from eigen_storage.store.mapping import borrow, map_file, release
from eigen_storage.system.places import Folder, Place
from eigen_storage.system.places.base import PARALLEL_TRANSFERS


class CheckedFiles:
    """The files that a manifest lists. Each is hashed on first use, and again if it has changed since."""

    def __init__(self, root: Place, attributes: Attributes) -> None:
        self.root = root
        self.entries: dict[str, dict] = attributes["files"]
        self._held: dict[str, np.ndarray] = {}
        self._staged: str | None = attributes.get("staged")
        self._passed: dict[str, tuple[int, int]] = {}

    def __getstate__(self) -> dict[str, Any]:
        """Another process opens and checks the files for itself."""
        return vars(self) | {"_held": {}, "_passed": {}}

    def check_sizes(self) -> None:
        listed = {name: info.size for name, info in self.root.files().items()}
        staged = {name.removeprefix(f"{self._staged}/"): size for name, size in listed.items()}
        for name, entry in self.entries.items():
            if entry["bytes"] not in (listed.get(name), staged.get(name)):
                self.map(name)  # says what is wrong, unless the file is behind a link

    def check(self, names: Iterable[str]) -> None:
        """Hash these files now, several at a time."""
        with ThreadPoolExecutor(PARALLEL_TRANSFERS) as pool:
            for _ in pool.map(lambda name: self.map(name).size, names):
                pass

    def prefetch(self, names: Iterable[str]) -> None:
        """A hint that these files are about to be mapped."""

    def hold(self, names: Iterable[str]) -> None:
        """Check these files, and keep them mapped, so that they can still be read after they are removed."""
        names = [name for name in names if name not in self._held]
        with ThreadPoolExecutor(PARALLEL_TRANSFERS) as pool:
            self._held |= zip(names, pool.map(lambda name: release(self._map(name)), names), strict=True)

    def original(self, name: str) -> Path | None:
        """Where a held file lies on a local disk, until its cache entry is removed."""
        return self.root.path / name if name in self._held and isinstance(self.root, Folder) else None

    def map(self, name: str) -> np.ndarray:
        """The file's bytes. One caller's edits never reach another, since each call maps anew and
        copy-on-write. A held file that is remote or removed is read-only instead."""
        if name not in self._held:
            return self._map(name)
        if original := self.original(name):
            try:
                return self._map(name)
            except DamagedError:
                if original.exists():
                    raise
        return borrow(self._held[name])

    def _map(self, name: str) -> np.ndarray:
        with self._open(name) as file:
            status = os.fstat(file.fileno())
            self._check_size(name, status.st_size)
            content = map_file(file, status.st_size)
        version = (status.st_ino, status.st_ctime_ns)
        if self._passed.get(name) != version:
            self._check_content(name, content.data)
            self._passed[name] = version
        return content

    def _open(self, name: str) -> BinaryIO:
        return self._find(name, self.root.open)

    def _find[Found](self, name: str, get: Callable[[str], Found]) -> Found:
        """While an upload replaces a store, a new file is in the staging area, and then in its place."""
        for candidate in (f"{self._staged}/{name}", name) if self._staged else (name,):
            with suppress(FileNotFoundError):
                return get(candidate)
        raise damaged(self.root, name, "is missing")

    def _check_size(self, name: str, size: int) -> None:
        if size != (expected := self.entries[name]["bytes"]):
            raise damaged(self.root, name, f"has {size:,} bytes instead of {expected:,}")

    def _check_content(self, name: str, content: bytes | memoryview) -> None:
        if file_entry(content) != self.entries[name]:
            raise damaged(self.root, name, "fails its checksum")
