"""Sharing a process's cores between Dask's threads, Numba's and those of BLAS, so that none is idle or
oversubscribed."""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from mmap import PAGESIZE
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from eigen_service.runtime.forks import is_forked
from eigen_storage.system.machine import cpu_count, current_worker

_turn = threading.RLock()


def thread_count() -> int:
    """A Dask worker's threads; otherwise the cores that affinity, cgroups and OMP_NUM_THREADS allow."""
    if is_forked() and "torch" in sys.modules:
        return 1  # OpenMP would wait for ever for the threads that torch had in the parent
    if worker := current_worker():
        return min(worker.state.nthreads, cpu_count())
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return min(int(asked) or 1, cpu_count()) if asked.isdigit() else cpu_count()


@contextmanager
def all_cores() -> Iterator[None]:
    """Wait until no other task of this process computes, and give every core to the panel kernels.

    BLAS gets one thread: its idle threads spin, and would take the kernels' cores after each small product.
    """
    from eigen_storage.system.threads import numba_threads

    with _turn, _blas().limit(limits=1), numba_threads(thread_count()):
        yield


def on_all_cores[Task](work: Callable[[Task], None], tasks: Iterable[Task]) -> None:
    """Do tasks that release Python's lock, here and in further threads. A failure or Ctrl-C ends all."""
    waiting = deque(tasks)

    def drain() -> None:
        try:
            while True:
                try:
                    task = waiting.popleft()
                except IndexError:
                    return
                work(task)
        finally:
            waiting.clear()

    threads = min(thread_count(), len(waiting))
    with _turn, _blas().limit(limits=1), ThreadPoolExecutor(max(threads - 1, 1)) as pool:
        others = [pool.submit(drain) for _ in range(threads - 1)]
        drain()
        for other in others:
            other.result()


@contextmanager
def parallel_blas(size: int) -> Iterator[None]:
    """Lend the cores to BLAS for work on matrices of this size, if that is large enough to repay it."""
    with _blas().limit(limits=thread_count() if size >= 512 else 1):
        yield


def claim_pages(array: np.ndarray) -> None:
    """Write to a large, fresh array from every core. On a virtual machine a page's first use can cost ten
    times as much as a copy into it."""
    if array.nbytes > 2**26:
        parts = np.array_split(array.ravel()[:: PAGESIZE // array.itemsize], 4 * thread_count())
        with ThreadPoolExecutor(thread_count()) as pool:
            list(pool.map(lambda part: part.fill(0), parts))


@cache
def _blas() -> Any:
    import scipy.linalg  # noqa: F401  (SciPy loads a BLAS of its own, which must be among those found)

    return ThreadpoolController().select(user_api="blas")
