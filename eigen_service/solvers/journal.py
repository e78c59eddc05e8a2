"""A checkpoint of a growing Krylov basis.

Pairs converge late and nearly together, so saving only those would lose most of a stopped run. Between
restarts the basis only grows, and each of its blocks is appended to a file once.
"""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import xxhash

from eigen_storage.system.files.outputs import appearing

Record = tuple[np.ndarray, np.ndarray]
"""A block, and the coefficients that were found with it, both contiguous."""

DIGEST_BYTES = 16
INTERVAL = 4.0
"""Seconds between writes. A run that is shorter writes nothing."""
PATIENCE = 8
"""After a write the solver works at least this many times as long, so a slow disk costs little."""


class Journal:
    def __init__(self, folder: Path | None, problem: str) -> None:
        """Keep the records of the run that `problem` describes, or with no folder keep none."""
        name = xxhash.xxh3_64_hexdigest(problem.encode())
        self._path = folder and folder / f"{name}.basis"
        self._saved = 0
        self._due = time.monotonic() + INTERVAL

    def replay(self, blank: Callable[[int], Record]) -> Iterator[Record]:
        """The records of an earlier run, up to the first that is cut short or damaged.

        `blank` gives arrays of the shapes of each record, to read it into.
        """
        if self._path is None or not self._path.exists():
            return
        with self._path.open("r+b") as file:
            end = 0
            while digest := file.read(DIGEST_BYTES):
                record = blank(self._saved)
                for array in record:
                    file.readinto(array.data)
                if digest != _digest(record):
                    break
                end, self._saved = file.tell(), self._saved + 1
                yield record
            file.truncate(end)

    def update(self, records: int, record: Callable[[int], Record]) -> None:
        """Catch up to this number of records, if a write is due."""
        if self._path is None or (started := time.monotonic()) < self._due:
            return
        try:
            self._append(self._path, map(record, range(self._saved, records)))
        except OSError:  # a full disk should cost the checkpoint, not the run
            self._path.unlink(missing_ok=True)
            self._path = None
        self._saved = records
        self._due = time.monotonic() + max(INTERVAL, PATIENCE * (time.monotonic() - started))

    def _append(self, path: Path, records: Iterator[Record]) -> None:
        # Until a fresh file is whole, the one from before a restart is the better checkpoint.
        with nullcontext(path) if self._saved else appearing(path) as target, target.open("ab") as file:
            for record in records:
                file.writelines([_digest(record), *(array.data for array in record)])
            if hasattr(os, "posix_fadvise"):  # it is seldom read again, and need not fill the page cache
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)

    def start_over(self) -> None:
        """The records so far no longer describe the basis."""
        self._saved = 0


def _digest(record: Record) -> bytes:
    return b"".join(xxhash.xxh3_64_digest(array.data) for array in record)
