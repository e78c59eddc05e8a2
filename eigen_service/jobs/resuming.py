"""The hidden folder beside a store, in which its job works, and from which a stopped one goes on."""

import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from logging import getLogger
from pathlib import Path

from eigen_service.linalg.workspace import LOCK, Workspace
from eigen_storage.system.files.access import copy_access
from eigen_storage.system.files.folders import user_cache
from eigen_storage.system.locks import claims_of, locked, remove_if_empty

log = getLogger(__name__)

URL_WORK = "work"
"""The part of the user's cache folder that holds the workspaces of jobs that write to a URL."""
RESUMABLE_SECONDS = 7 * 24 * 3600


@contextmanager
def workspace_beside(out: Path, key: str) -> Iterator[Workspace]:
    """The workspace of the job that writes `out`. It stays if the job fails or is stopped, and the next
    job with the same key goes on from it."""
    out = out.resolve()
    root = out.with_name(f".{out.name}.work")
    with _turn(root, lambda: log.info("Waiting for another job that writes %s.", out)):
        try:
            if out.is_dir():  # the vectors of a private store are private while they are found, too
                copy_access(out, root)
            _remove_keys(root, spare=key)
            if (root / key).exists():
                log.info("Resuming from %s.", root)
            (root / key).mkdir(exist_ok=True)
            yield Workspace(root / key)
            shutil.rmtree(root / key, ignore_errors=True)
        finally:
            if not any(file.suffix in (".npy", ".basis") for file in root.rglob("*")):
                _empty(root)


def drop_forgotten(max_seconds: float | None = None, dry_run: bool = False) -> list[Path]:
    """Remove this user's workspaces for URLs that no job has come back to, and return them.

    One that lies beside a local store is in plain sight, and is left to its owner.
    """
    oldest, dropped = time.time() - (RESUMABLE_SECONDS if max_seconds is None else max_seconds), []
    for root in (user_cache() / URL_WORK).glob(".*.work"):
        with suppress(OSError, ValueError):  # a job is running there, or has just cleared up
            if max(path.stat().st_mtime for path in root.glob("*/**/")) < oldest:
                with _turn(root, _give_way):
                    if not dry_run:
                        _empty(root)
                    dropped.append(root)
    return dropped


@contextmanager
def _turn(root: Path, on_wait: Callable[[], None]) -> Iterator[None]:
    """Hold `root`, and remove it if it is then empty. NFS counts a lock file until it has been closed."""
    try:
        with ExitStack() as stack:
            while True:
                try:
                    root.mkdir(parents=True, exist_ok=True)
                    stack.enter_context(locked(root / LOCK, on_wait))
                    break
                except FileNotFoundError:  # the job ahead has just removed the folder
                    if not root.parent.is_dir():
                        raise
            yield
    finally:
        remove_if_empty(root)  # unless it holds work, or a waiting job has moved in


def _give_way() -> None:
    raise BlockingIOError


def _remove_keys(root: Path, spare: str | None = None) -> None:
    for folder in root.glob("*/"):
        if folder.name not in (spare, claims_of(root / LOCK).name):
            shutil.rmtree(folder, ignore_errors=True)


def _empty(root: Path) -> None:
    _remove_keys(root)
    with suppress(OSError):
        (root / LOCK).unlink()
