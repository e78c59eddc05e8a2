"""A folder on a local or network file system."""

import ctypes
import fcntl
import os
import stat
import sys
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import BinaryIO, Self

from eigen_storage.system.files.outputs import appearing
from eigen_storage.system.places.base import FileInfo, Place

FICLONE = 0x40049409
SYNC_FILE_RANGE_WRITE = 2
ATTEMPTS = 4


@dataclass(frozen=True)
class Folder(Place):
    path: Path
    shared_root: Path | None = None
    """What is made below this folder takes its group and permissions, whatever the user's umask."""

    def __str__(self) -> str:
        return str(self.path)

    @property
    def address(self) -> str:
        return str(self.path.absolute())

    def __truediv__(self, name: str) -> Self:
        return replace(self, path=self.path / name)

    def files(self) -> dict[str, FileInfo]:
        """A link is listed as a file, and never followed."""
        found: dict[str, FileInfo] = {}
        with suppress(FileNotFoundError, NotADirectoryError), os.scandir(self.path) as entries:
            for entry in entries:
                # Others may be removing files meanwhile, or have closed a folder of theirs.
                with suppress(FileNotFoundError, PermissionError):
                    if entry.is_dir(follow_symlinks=False):
                        below = (self / entry.name).files()
                        found |= {f"{entry.name}/{name}": info for name, info in below.items()}
                    else:
                        status = entry.stat(follow_symlinks=False)
                        found[entry.name] = FileInfo(status.st_size, status.st_mtime)
        return found

    def read(self, name: str) -> bytes:
        with self.open(name) as file:
            return file.read()

    def open(self, name: str) -> BinaryIO:
        try:
            return (self.path / name).open("rb")
        except (NotADirectoryError, IsADirectoryError) as error:
            raise FileNotFoundError(*error.args, error.filename) from None

    def write(self, name: str, content: bytes | memoryview, source: Path | None = None) -> None:
        with appearing(self.path / name) as partial, self._create(partial) as file:
            if source is None or not _clone(source, file):
                file.write(content)
                _start_write_back(file)

    def touch(self, name: str) -> None:
        self._create(self.path / name).close()
        os.utime(self.path / name)

    def remove(self, names: Iterable[str]) -> None:
        """Folders below this one go with their last file, as they do in an object store."""
        for name in names:
            (self.path / name).unlink(missing_ok=True)
            with suppress(OSError):
                for folder in Path(name).parents[:-1]:
                    (self.path / folder).rmdir()

    def _create(self, path: Path) -> BinaryIO:
        # Another process may just have removed an empty folder, or made one and not yet shared it.
        for attempt in range(ATTEMPTS - 1):
            with suppress(FileNotFoundError, PermissionError):
                return self._try_to_create(path)
            time.sleep(0.02 * attempt)
        return self._try_to_create(path)

    def _try_to_create(self, path: Path) -> BinaryIO:
        self._make_folder(path.parent)
        file = path.open("wb")
        self._share(path, 0o644)
        return file

    def _make_folder(self, folder: Path) -> None:
        if self.shared_root is None or folder == self.shared_root:
            folder.mkdir(parents=True, exist_ok=True)
        elif not folder.is_dir():
            self._make_folder(folder.parent)
            folder.mkdir(exist_ok=True)
            self._share(folder, 0o7777)

    def _share(self, path: Path, mask: int) -> None:
        if self.shared_root is not None:
            root = self.shared_root.stat()
            with suppress(OSError):  # the user need not be in the group, and some file systems have no modes
                os.chown(path, -1, root.st_gid)
            with suppress(OSError):
                path.chmod(stat.S_IMODE(root.st_mode) & mask)


def _clone(source: Path, target: BinaryIO) -> bool:
    """Share blocks copy-on-write, as Btrfs, XFS and ZFS can. A hard link would share later edits too."""
    if sys.platform == "linux":
        with suppress(OSError), source.open("rb") as file:
            fcntl.ioctl(target, FICLONE, file.fileno())
            return True
    return False


def _start_write_back(file: BinaryIO) -> None:
    """Let the disk work while the next file is made. The pages stay in memory for whoever reads them next."""
    if sync_file_range := getattr(ctypes.CDLL(None), "sync_file_range", None):
        sync_file_range(file.fileno(), ctypes.c_int64(0), ctypes.c_int64(0), SYNC_FILE_RANGE_WRITE)
