"""How much memory this process can have."""

from contextlib import suppress
from pathlib import Path

import psutil

CGROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def total_memory() -> int:
    """The machine's bytes, or the container's limit if that is lower."""
    limits = [psutil.virtual_memory().total]
    for file in CGROUP_LIMITS:
        with suppress(OSError, ValueError):  # absent, or "max"
            limits.append(int(Path(file).read_text()))
    return min(limits)


def free_memory() -> int:
    """The bytes that can be taken on top of those in use. Mapped files give way, and do not count."""
    own = psutil.Process().memory_info()
    return min(psutil.virtual_memory().available, total_memory() - own.rss + getattr(own, "shared", 0))
