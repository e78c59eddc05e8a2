"""Names for temporary files that say which process made them, so that others can tell when it has died."""

import getpass
import hashlib
import os
import platform
import re
import secrets
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Self

# A process on another host cannot be looked up, so its files are left alone for this long.
ABANDONED_AFTER_SECONDS = 24 * 3600


@dataclass(frozen=True)
class Owner:
    host: str
    """The host's name, a hyphen, and a tag for its process table."""
    pid: int
    token: str
    """Random, so that no name is ever used twice."""

    @classmethod
    def new(cls) -> Self:
        return cls(_this_host(), os.getpid(), secrets.token_hex(4))

    @classmethod
    def parse(cls, name: str) -> Self | None:
        match = re.fullmatch(r"([\w-]+)\.(\d{1,9})\.([0-9a-f]{8})", name)
        return cls(match[1], int(match[2]), match[3]) if match else None

    def __str__(self) -> str:
        return f"{self.host}.{self.pid}.{self.token}"

    @property
    def hostname(self) -> str:
        return self.host.rpartition("-")[0]

    @property
    def is_local(self) -> bool:
        return self.host == _this_host()

    def is_gone(self, idle_seconds: float, patience: float) -> bool:
        """When any lease or claim ends: with its holder, or once that has been silent for too long."""
        return idle_seconds > patience or self.has_died()

    def has_died(self) -> bool:
        """True only where that is certain, which takes a process of this host."""
        if not self.is_local:
            return False
        import psutil

        try:
            return psutil.Process(self.pid).status() == psutil.STATUS_ZOMBIE
        except psutil.Error:  # /proc may hide other users' processes, but a signal still finds them
            return not psutil.pid_exists(self.pid)


def user_name() -> str:
    try:
        return getpass.getuser()
    except KeyError, OSError:  # a container's user may have no name
        return f"uid{os.getuid()}"


@cache
def _this_host() -> str:
    """Cloned machines and containers can share a name, but do not see each other's processes."""
    table = hashlib.sha256()
    with suppress(OSError):
        table.update(Path("/etc/machine-id").read_bytes())
    with suppress(OSError):
        table.update(bytes(Path("/proc/self/ns/pid").readlink()))
    name = re.sub(r"\W", "-", platform.node(), flags=re.ASCII)
    return f"{name}-{table.hexdigest()[:6]}"
