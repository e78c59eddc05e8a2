"""Solving in a forked process, such as a worker of PyTorch's `DataLoader`.

GNU OpenMP does not survive a fork, so Numba ends any child that runs a parallel kernel after its parent has.
Such a child hands its solves to a fresh interpreter. `multiprocessing` would not start one from a daemon.
"""

import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import IO, Any, cast

from eigen_storage.errors import ResourceError

_IMPORTER = os.getpid()


class _Deputy:
    """An interpreter that starts at the first call, and ends when this process closes its input."""

    def __init__(self) -> None:
        self._process: subprocess.Popen | None = None
        self._turn = threading.Lock()

    def call[Result](self, function: Callable[[], Result]) -> Result:
        with self._turn:
            # It is taken for the call, so that the answer to an interrupted one is never read as the next's.
            process, self._process = self._process or self._start(), None
            try:
                _send(function, cast(IO[bytes], process.stdin))
                answer = pickle.load(cast(IO[bytes], process.stdout))
                self._process = process
            except (EOFError, BrokenPipeError, pickle.UnpicklingError) as error:
                raise ResourceError("The solver's process died, probably for lack of memory.") from error
            finally:
                if self._process is None:
                    process.kill()
        if isinstance(answer, Exception):
            raise answer
        return answer

    @staticmethod
    def _start() -> subprocess.Popen:
        """With one thread, since forked workers come several at a time."""
        settings = {"OMP_NUM_THREADS": "1", "PYTHONPATH": os.pathsep.join(sys.path)}
        command = [sys.executable, "-P", "-c", f"from {__name__} import _serve; _serve()"]
        return subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=os.environ | settings
        )


def is_forked() -> bool:
    return os.getpid() != _IMPORTER


def where_numba_works[Result](function: Callable[[], Result]) -> Result:
    """Call a function that can be pickled: here if possible, and otherwise in another process."""
    deputy = _deputy(os.getpid())
    return deputy.call(function) if deputy else function()


@cache
def _deputy(process: int) -> _Deputy | None:
    """Threads that a forked process has before its first solve are taken to be its parent's."""
    with suppress(KeyError, AttributeError, ValueError):  # Numba is not loaded, or has no threads yet
        if is_forked() and sys.modules["numba"].threading_layer() == "omp":
            return _Deputy()
    return None


def _send(message: Any, pipe: IO[bytes]) -> None:
    pickle.dump(message, pipe, pickle.HIGHEST_PROTOCOL)
    pipe.flush()


def _serve() -> None:
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what a library prints is no answer
    with suppress(EOFError, BrokenPipeError, KeyboardInterrupt):
        while function := pickle.load(sys.stdin.buffer):
            try:
                answer = function()
            except Exception as error:
                answer = error
            _send(answer, answers)
