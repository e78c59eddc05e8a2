"""The memory and cores that this process can have: on its machine, in its cgroups and on its Dask worker."""

import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from math import ceil
from pathlib import Path, PurePath
from typing import Any

import psutil

from eigen_storage.errors import InputError

PROCESS = Path("/proc/self")
MEMORY_LIMITS = {"memory.max": "anon", "memory.high": "anon", "memory.limit_in_bytes": "total_rss"}
"""The files of cgroups v2 and v1, each with the line of `memory.stat` that counts all but mapped files."""
CPU_QUOTAS = (("cpu.max",), ("cpu.cfs_quota_us", "cpu.cfs_period_us"))


def torch_kernels() -> bool:
    """Whether EIGEN_KERNELS asks for a card's code path and precisions on every device."""
    if (name := os.environ.get("EIGEN_KERNELS", "").strip().lower()) not in ("", "torch"):
        raise InputError(f"EIGEN_KERNELS can only be torch, not {name!r}. Unset it for the usual kernels.")
    return bool(name)


def current_worker() -> Any:
    """The Dask worker that runs this task, if there is one."""
    if distributed := sys.modules.get("distributed"):
        with suppress(ValueError):
            return distributed.get_worker()
    return None


def total_memory() -> int:
    return min(limit for limit, _ in _memory_limits())


def free_memory() -> int:
    """The bytes that can be taken on top of those in use. Mapped files give way, and do not count."""
    return min(limit - used for limit, used in _memory_limits())


def held_memory(pid: int | None = None) -> int:
    """A process's resident bytes, less those of mapped files, which only Linux tells apart."""
    memory = psutil.Process(pid).memory_info()
    return memory.rss - getattr(memory, "shared", 0)


@cache
def cpu_count() -> int:
    """The hardware threads that affinity and quotas allow."""
    from dask.system import CPU_COUNT  # which knows of one cgroup, and not of those above it

    return min([CPU_COUNT, *cpu_quotas()])


def cpu_quotas() -> Iterator[int]:
    """Each cgroup's share of CPU time, rounded up to whole CPUs."""
    for group in _cgroups("cpu"):
        for files in CPU_QUOTAS:
            with suppress(OSError, ValueError):  # absent, or "max"
                quota, period = (int(word) for file in files for word in (group / file).read_text().split())
                if quota > 0:
                    yield ceil(quota / period)


def _memory_limits() -> Iterator[tuple[int, int]]:
    """Each limit, and the bytes that count against it."""
    machine, held = psutil.virtual_memory(), held_memory()
    yield machine.total, machine.total - machine.available
    if (worker := current_worker()) and worker.memory_manager.memory_limit:
        yield worker.memory_manager.memory_limit, held
    for group in _cgroups("memory"):
        counts = dict(map(str.split, _lines(group / "memory.stat")))
        for file, used in MEMORY_LIMITS.items():
            with suppress(OSError, ValueError):  # absent, or "max"
                yield int((group / file).read_text()), int(counts.get(used, held))


def _cgroups(controller: str) -> Iterator[Path]:
    """The folders of this process's group and of all above it. Slurm sets a job's limits some levels up."""
    memberships = (line.split(":", 2) for line in _lines(PROCESS / "cgroup"))
    # Under v2 there is one group for all controllers, which names none.
    own = {name: PurePath(path) for _, names, path in memberships for name in names.split(",")}
    for line in _lines(PROCESS / "mountinfo"):
        _, _, _, root, mount, *_, kind, _, options = line.split(" ")
        if kind == "cgroup2" or (kind == "cgroup" and controller in options.split(",")):
            group = own.get("" if kind == "cgroup2" else controller, PurePath())
            # A container's mount starts at its own group.
            below = group.relative_to(root) if group.is_relative_to(root) else PurePath()
            yield from (Path(mount, level) for level in (below, *below.parents))


def _lines(file: Path) -> list[str]:
    try:
        return file.read_text(errors="surrogateescape").splitlines()
    except OSError:
        return []
