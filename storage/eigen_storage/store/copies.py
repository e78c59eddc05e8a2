"""Local copies of the files of a store at a URL, so that each is fetched once and can be mapped."""

import shutil
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import BinaryIO

import numpy as np

from eigen_storage.errors import DamagedError
from eigen_storage.store.files import CheckedFiles
from eigen_storage.store.manifest import Attributes, damaged
from eigen_storage.system.files.folders import folder_for, user_cache
from eigen_storage.system.places import Folder, Place

UNUSED_SECONDS = 30 * 24 * 3600
LAST_USE = "last-use"


class LocalCopies(CheckedFiles):
    """Copies are named after their hashes, so those of a replaced store are never taken for the new one's."""

    def __init__(self, root: Place, attributes: Attributes) -> None:
        super().__init__(root, attributes)
        self._copies = Folder(folder_for(root.address, "copies"))
        # The copies must be as private as the bucket may be.
        self._copies.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._copies.touch(LAST_USE)
        wanted = {LAST_USE, *(entry["xxh3"] for entry in self.entries.values())}
        self._copies.remove(name for name in self._copies.files() if name.partition(".")[0] not in wanted)
        _drop_unused_stores()

    def prefetch(self, names: Iterable[str]) -> None:
        self.check([name for name in names if name not in self._passed])

    def map(self, name: str) -> np.ndarray:
        with suppress(DamagedError):  # a copy that is absent or damaged is fetched
            return super().map(name)
        content = self._find(name, self.root.read)
        self._check_size(name, len(content))
        self._check_content(name, content)
        self._copies.write(self.entries[name]["xxh3"], content)
        return super().map(name)

    def _open(self, name: str) -> BinaryIO:
        try:
            return self._copies.open(self.entries[name]["xxh3"])
        except FileNotFoundError:
            raise damaged(self._copies, self.entries[name]["xxh3"], "is missing") from None


def _drop_unused_stores() -> None:
    for marker in user_cache().glob(f"copies/*/{LAST_USE}"):
        with suppress(OSError):
            if time.time() - marker.stat().st_mtime > UNUSED_SECONDS:
                shutil.rmtree(marker.parent)
