"""Numba's parallel kernels, safe to call from several threads.

Without OpenMP or TBB, as on macOS, Numba falls back on `workqueue`, which aborts the process when two
kernels overlap. There is one such queue in a process, so the solver and the trainer share one lock.
"""

import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import cache, wraps
from typing import Any

import numba

_QUEUE = threading.Lock()


def parallel_kernel(function: Callable[..., None], signature: Any = None) -> Callable[..., None]:
    """Compile a function that uses `prange`, to be called from Python."""
    compiled = numba.njit(signature, parallel=True, nogil=True, cache=True)(function)

    @wraps(function)
    def call(*arguments: Any) -> None:
        with _turn():
            compiled(*arguments)

    return call


@cache
def _turn() -> AbstractContextManager:
    numba.get_num_threads()  # Numba chooses its layer when it starts its threads
    return _QUEUE if numba.threading_layer() == "workqueue" else nullcontext()
