"""Putting a folder in place so that a crash at any moment leaves the old one or the new one."""

import ctypes
import errno
import re
import shutil
import stat
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from eigen_storage.system.files.access import copy_access, copy_access_within
from eigen_storage.system.files.folders import real_path
from eigen_storage.system.files.outputs import sync
from eigen_storage.system.files.owners import ABANDONED_AFTER_SECONDS, Owner

AT_FDCWD = -100
RENAME_EXCHANGE = 2


@contextmanager
def publishing(path: Path, may_replace: Callable[[], bool]) -> Iterator[Path]:
    """Yield an empty folder beside `path`, and move it there if the block succeeds.

    If `path` is taken by then, `may_replace` decides which of the two is kept. The new one is as private as
    the old.
    """
    path = real_path(path)
    with scratch_folder(path) as folder:
        if path.exists():
            copy_access(path, folder)  # for what its files inherit
            _close_to_others(folder)
        yield folder
        copy_access_within(path, folder)
        copy_access(path, folder)
        for entry in (*folder.rglob("*"), folder):
            sync(entry)
        while not _rename_if_free(folder, path):
            if not may_replace() or _exchange(folder, path):
                break
            # Without an atomic exchange `path` is absent for an instant. `restore` covers a crash in it.
            with suppress(FileNotFoundError):
                path.rename(folder.with_suffix(".old"))
        sync(path.parent)


@contextmanager
def scratch_folder(path: Path) -> Iterator[Path]:
    """A hidden folder beside `path` that is removed afterwards, or by a later `tidy` if this process dies."""
    tidy(path)
    folder = path.with_name(f".{path.name}.{Owner.new()}.partial")
    folder.mkdir(parents=True)
    try:
        yield folder
    finally:
        restore(path)
        _discard(folder.with_suffix(".old"), path)
        _discard(folder, path)


def restore(path: Path) -> None:
    """Put back the folder that a writer had moved aside when it was stopped."""
    path = real_path(path)
    if not path.exists():
        for folder, _ in _leftovers(path):
            if folder.suffix == ".old":
                with suppress(OSError):
                    folder.rename(path)


def tidy(path: Path) -> None:
    """Clear up after writers of `path` that have died."""
    path = real_path(path)
    restore(path)
    for folder, owner in _leftovers(path):
        with suppress(OSError):
            if _abandoned(folder, owner):
                _discard(folder, path)


def _close_to_others(folder: Path) -> None:
    with suppress(OSError):  # some file systems have no modes
        folder.chmod(folder.stat().st_mode & ~(stat.S_IRWXG | stat.S_IRWXO))


def _discard(folder: Path, path: Path) -> None:
    if folder.suffix == ".old":
        if not path.exists():
            return  # it is the only copy
        with suppress(OSError):  # so that a half-deleted folder is never restored
            folder = folder.rename(folder.with_suffix(".trash"))
    shutil.rmtree(folder, ignore_errors=True)


def _leftovers(path: Path) -> Iterator[tuple[Path, Owner]]:
    pattern = re.compile(rf"\.{re.escape(path.name)}\.(.+)\.(partial|old|trash)")
    with suppress(OSError):
        for folder in list(path.parent.iterdir()):
            if (match := pattern.fullmatch(folder.name)) and (owner := Owner.parse(match[1])):
                yield folder, owner


def _abandoned(folder: Path, owner: Owner) -> bool:
    if owner.is_local:
        return owner.has_died()
    return time.time() - folder.stat().st_mtime > ABANDONED_AFTER_SECONDS


def _rename_if_free(folder: Path, path: Path) -> bool:
    """Rename, unless `path` is a folder with something in it."""
    try:
        folder.rename(path)
    except OSError as error:
        if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
            raise
        return False
    return True


def _exchange(one: Path, other: Path) -> bool:
    """Swap two folders in one step. False where the system cannot, as on macOS and NFS."""
    renameat2 = getattr(ctypes.CDLL(None), "renameat2", None)
    return renameat2 is not None and not renameat2(
        AT_FDCWD, bytes(one), AT_FDCWD, bytes(other), RENAME_EXCHANGE
    )
