"""Locks that end with their holder, on any file system.

Where there is no `flock`, as on many Lustre mounts, filelock falls back on a marker that only its host can
tell is stale, so a killed batch job would block its successor on another node for ever. A lease expires.
"""

import errno
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from eigen_storage.system.places.folder import Folder
from eigen_storage.system.places.lease import lease

NO_FLOCK = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP, errno.ENOTSUP)


@contextmanager
def locked(path: Path, on_wait: Callable[[], None] = lambda: None) -> Iterator[None]:
    """Hold the lock of this name. If another has it, call `on_wait`, which may raise instead of waiting."""
    lock = FileLock(path, fallback_to_soft=False)
    with ExitStack() as stack:
        try:
            stack.enter_context(lock.acquire(blocking=False))
        except Timeout:
            on_wait()
            stack.enter_context(lock)
        except OSError as error:
            if error.errno not in NO_FLOCK:
                raise
            stack.callback(remove_if_empty, claims_of(path))
            stack.enter_context(lease(Folder(claims_of(path)), lambda _: on_wait()))
        yield


def claims_of(path: Path) -> Path:
    """The folder that stands in for a lock file."""
    return path.with_name(f"{path.name}.claims")


def remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()
