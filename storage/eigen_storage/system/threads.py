"""Numba's parallel kernels, safe to call from several threads and in somebody else's process.

Without OpenMP or TBB, as on macOS, Numba falls back on `workqueue`, which aborts the process when two
kernels overlap. There is one such queue in a process, so the solver and the trainer share one lock.
"""

import multiprocessing
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import cache, wraps
from typing import Any

import numba
from threadpoolctl import ThreadpoolController

_QUEUE = threading.Lock()


def parallel_kernel(function: Callable[..., None], signature: Any = None) -> Callable[..., None]:
    """Compile a function that uses `prange`, to be called from Python."""
    compiled = numba.njit(signature, parallel=True, nogil=True, cache=True)(function)

    @wraps(function)
    def call(*arguments: Any) -> None:
        with _QUEUE if _started_layer() == "workqueue" else nullcontext():
            compiled(*arguments)

    return call


def usable_threads(count: int) -> int:
    """As many of `count` threads as Numba has."""
    _started_layer()
    return min(count, numba.config.NUMBA_NUM_THREADS)  # type: ignore[attr-defined]


@contextmanager
def numba_threads(count: int) -> Iterator[None]:
    """The kernels that this thread calls meanwhile run on at most so many threads."""
    count, before = usable_threads(count), numba.get_num_threads()
    numba.set_num_threads(count)
    try:
        yield
    finally:
        numba.set_num_threads(before)


@cache
def _started_layer() -> str:
    """When Numba starts its threads, it also sets OpenMP's count, which is torch's, and settles how
    `multiprocessing` starts processes. Both are put back."""
    with _QUEUE, ThreadpoolController().select(user_api="openmp").limit():
        method = multiprocessing.get_start_method(allow_none=True)
        numba.get_num_threads()
        multiprocessing.set_start_method(method, force=True)
    return numba.threading_layer()
