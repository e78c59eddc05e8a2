"""Running task graphs in this process or on a `distributed` cluster."""

import uuid
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from functools import partial
from logging import getLogger
from typing import Any

from eigen_storage.errors import ResourceError
from eigen_storage.system.machine import current_worker

log = getLogger(__name__)


def run_tasks[Input, Output](function: Callable[[Input], Output], inputs: Sequence[Input]) -> list[Output]:
    """One task for each input: on the cluster if this is itself a task there, and otherwise in turn."""
    import dask
    from dask.local import get_sync

    # Bound with `partial`, so that Dask does not take the input apart in search of further tasks.
    tasks = [
        dask.delayed(partial(function, each), pure=False)(dask_key_name=_key(function, index))
        for index, each in enumerate(inputs)
    ]
    if current_worker() is None:
        return list(dask.compute(*tasks, scheduler=get_sync))  # by name, it would import `distributed`
    from distributed import worker_client

    with worker_client() as client:
        return client.gather(client.compute(tasks))


def run_on[Input, Output](
    address: str, function: Callable[[Input], Output], inputs: Sequence[Input]
) -> Iterator[Output]:
    """Send one task for each input to a scheduler, and yield their results in order.

    Each task holds a whole graph, so no more of them are under way than there are workers.
    """
    from distributed import Client, KilledWorker

    from eigen_storage.system.dask_memory import ignoring_mapped_files

    try:
        client = Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ResourceError(f"No Dask scheduler answers at {address}: {error}") from error
    with client, ignoring_mapped_files(client):
        if not client.nthreads():
            log.info("Waiting for a Dask worker.")
        waiting, running = deque(inputs), deque[Any]()
        while waiting or running:
            while waiting and len(running) < max(len(client.nthreads()), 1):
                running.append(client.submit(partial(function, waiting.popleft()), key=_key(function)))
            try:
                yield running.popleft().result()
            except KilledWorker as error:
                raise ResourceError(
                    "Several workers died on this job, probably for lack of memory. "
                    "Run it again with a lower `memory`; it resumes."
                ) from error
            except CancelledError as error:
                raise ResourceError("The Dask scheduler went away. Repeat the command to resume.") from error


def _key(function: Callable, index: int = 0) -> str:
    """Dask breaks ties by key, so the index makes the order of independent tasks repeat."""
    return f"{function.__name__}-{index:06}{uuid.uuid4().hex}"
