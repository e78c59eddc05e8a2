"""Where a job keeps its vectors and checkpoints. Nothing here is trusted: all of it is measured again."""

import json
import secrets
import shutil
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from logging import getLogger
from pathlib import Path
from typing import cast

import numpy as np

from eigen_service.linalg import layout
from eigen_service.linalg.layout import WIDTH, Stacked, panels_for
from eigen_service.runtime.cores import claim_pages
from eigen_storage.errors import ResourceError
from eigen_storage.system.files.access import copy_access
from eigen_storage.system.files.folders import user_cache
from eigen_storage.system.locks import claims_of, locked

log = getLogger(__name__)

URL_WORK = "work"
"""The part of the user's cache folder that holds the workspaces of jobs that write to a URL."""
RESUMABLE_SECONDS = 7 * 24 * 3600
LOCK = "lock"

Kept = tuple[Stacked, np.ndarray]
"""A stack in a workspace, and those of its columns that count."""


@dataclass
class Workspace:
    """A folder that every worker of the job can reach, or None to keep everything in memory."""

    folder: Path | None = None
    _children: dict[str, Workspace] = field(default_factory=dict, repr=False)
    _kept: list[Kept] = field(default_factory=list, repr=False)

    def child(self, name: str) -> Workspace:
        if self.folder is None:
            return self._children.setdefault(name, Workspace())
        (self.folder / name).mkdir(exist_ok=True)
        return Workspace(self.folder / name)

    def exclusive(self) -> AbstractContextManager:
        """Wait for any task that still works here, such as one whose job has moved to another worker."""
        return locked(self.folder / LOCK) if self.folder else nullcontext()

    def require_disk(self, size: int) -> None:
        if self.folder is None:
            return
        held = sum(file.stat().st_size for file in self.folder.rglob("*.npy"))
        if size > (free := shutil.disk_usage(self.folder).free) + held:
            raise ResourceError(
                f"The store and its working files need about {size / 1e6:,.0f} MB of disk, and "
                f"{self.folder.parents[1]} has {free / 1e6:,.0f} MB free. Lower `k` or free some space."
            )

    def collect(self, panels: Iterable[np.ndarray], rows: int, columns: int, dtype: np.dtype) -> Stacked:
        """Keep these panels, of which only one need exist at a time."""
        shape = (panels_for(columns), rows, WIDTH)
        if self.folder is None or not columns:
            stack = layout.empty(shape, dtype)
            claim_pages(stack)
            for place, panel in zip(stack, panels, strict=True):
                place[:] = panel
            return Stacked(stack, columns)
        partial = self.folder / f"{secrets.token_hex(8)}.partial"
        with partial.open("wb") as file:
            header = {"descr": np.lib.format.dtype_to_descr(dtype), "fortran_order": False, "shape": shape}
            np.lib.format.write_array_header_1_0(file, header)
            for panel in panels:
                file.write(panel.astype(dtype, copy=False).data)
        return Stacked(partial.rename(partial.with_suffix(f".{columns}.npy")), columns)

    def keep(self, vectors: Stacked) -> Stacked:
        """A copy that outlives the solver's memory and, in a folder, the process."""
        if isinstance(vectors.source, Path):
            return vectors
        return self.collect(vectors.source, *vectors.shape, vectors.dtype)

    def record(self, kept: Iterable[Kept]) -> None:
        """Note what the next search here starts from, and delete the other stacks."""
        if self.folder is None:
            self._kept = list(kept)
            return
        index = {cast(Path, vectors.source).name: columns.tolist() for vectors, columns in kept}
        (self.folder / "index.partial").write_text(json.dumps(index))
        (self.folder / "index.partial").replace(self.folder / "index.json")
        for file in self.folder.iterdir():
            if file.suffix in (".npy", ".partial") and file.name not in index:
                file.unlink()

    def recall(self) -> list[Kept]:
        """What was last recorded, or nothing if any of it cannot be read."""
        if self.folder is None:
            return self._kept
        try:
            index = json.loads((self.folder / "index.json").read_text())
            stacks = [Stacked(self.folder / name, int(name.split(".")[1])) for name in index]
            for vectors in stacks:
                vectors.open()
        except OSError, ValueError, EOFError:
            return []
        return [(vectors, np.array(columns)) for vectors, columns in zip(stacks, index.values(), strict=True)]

    def clear(self, pattern: str) -> None:
        for path in self.folder.glob(pattern) if self.folder else ():
            shutil.rmtree(path, ignore_errors=True) if path.is_dir() else path.unlink()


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
        with suppress(OSError):  # it holds work, or a waiting job has moved in
            root.rmdir()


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
