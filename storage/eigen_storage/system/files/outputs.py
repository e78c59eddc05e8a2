"""Writing a single file, so that nobody sees half of it."""

import errno
import json
import os
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from eigen_storage.errors import InputError, StoreError
from eigen_storage.system.files.access import copy_access, is_read_only
from eigen_storage.system.files.folders import real_path

PARTIAL = r"\.[0-9a-f]{8}\.partial"
"""How the name of a file ends while it is being written."""


@contextmanager
def appearing(path: Path, prefix: str = "") -> Iterator[Path]:
    """Yield a name to write under. The file becomes `path` in one step if the block succeeds, or is removed.

    Nothing is synced, so this alone suits only files that are checked when they are read.
    """
    partial = path.with_name(f"{prefix}{path.name}.{secrets.token_hex(4)}.partial")
    try:
        yield partial
        partial.replace(path)
    except BaseException:
        with suppress(OSError):
            partial.unlink()
        raise


def check_output(path: Path, suffixes: Sequence[str], overwrite: bool) -> None:
    """Refuse an `out` of the wrong kind, or one that is in the way, before any work is done."""
    if path.suffix.lower() not in suffixes:
        raise InputError(f"The name {path} must end in {' or '.join(suffixes)}.")
    if _target(path).exists() and not overwrite:
        raise InputError(f"{path} exists. Choose another `out`, or pass `overwrite=True`.")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """`appearing` for a user's file, which is hidden until it is whole, and then outlasts a power cut.

    Otherwise it is like writing in place: a link stays a link, and the file is as private as it was.
    """
    target = _target(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    with appearing(target, prefix=".") as partial:
        partial.touch(0o600 if target.exists() else 0o666, exist_ok=False)
        yield partial
        sync(partial)
        copy_access(target, partial)


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno != errno.EINVAL:  # some network file systems cannot sync a folder
            raise
    finally:
        os.close(descriptor)


def _target(path: Path) -> Path:
    """The file that `path` leads to, if it may be written."""
    target = real_path(path)
    if target.exists() and not target.is_file():
        kind = "a folder" if target.is_dir() else "a device or pipe"
        raise InputError(f"{path} is {kind}. Choose another `out`.")
    if is_read_only(target):
        raise InputError(f"{path} is read-only. Make it writable, or choose another `out`.")
    writable_parent(target)
    return target


def writable_parent(path: Path) -> Path:
    """The nearest folder above `path` that exists. Whatever is written is made there first."""
    parent = next(folder for folder in path.parents if folder.exists())
    if not parent.is_dir() or not os.access(parent, os.W_OK | os.X_OK):
        raise StoreError(f"Cannot write {path}: {parent} is not a writable folder. Choose another `out`.")
    return parent


def write_json(path: Path, table: dict[str, Any]) -> None:
    with replacing(path) as partial:
        partial.write_text(json.dumps(table, indent=2, allow_nan=False) + "\n")
