"""Whether a cache has room for another entry. Room is never made by removing one."""

import errno
import shlex
import shutil
import time
from dataclasses import dataclass
from pathlib import Path

from eigen_storage.system.places import Place

DEFAULT_BOUND = 20 * 10**9
SPARE_SHARE, SPARE_AT_MOST = 0.05, 20 * 10**9
"""What a cache leaves free of its disk."""
COUNTING_SHARE = 0.05
"""Of a process's time. It may add thousands of graphs, and a count reads the size of every file."""


@dataclass
class _Tally:
    bytes: int
    good_until: float


_tallies: dict[str, _Tally] = {}


def check_disk(folder: Path, needed: int) -> None:
    """Raise OSError if writing so many bytes would leave the disk nearly full."""
    folder = folder.absolute()
    disk = shutil.disk_usage(next(each for each in (folder, *folder.parents) if each.exists()))
    if disk.free - needed < min(SPARE_SHARE * disk.total, SPARE_AT_MOST):
        raise OSError(
            errno.ENOSPC,
            f"only {disk.free / 1e6:,.0f} MB of its disk are free. "
            f"Make room with `eigen-service cache prune --cache {shlex.quote(str(folder))} --max-size SIZE`",
        )


def reserve(shelves: Place, size: int, bound: int) -> None:
    """Count an entry of this size in, or raise OSError if the cache would then be past its bound."""
    tally, started = _tallies.get(shelves.address), time.monotonic()
    if tally is None or started > tally.good_until:
        used = sum(info.size for info in shelves.files().values())
        good_until = started + (time.monotonic() - started) / COUNTING_SHARE
        tally = _tallies[shelves.address] = _Tally(used, good_until)
    if tally.bytes + size > bound:
        raise OSError(
            errno.EDQUOT,
            f"its {tally.bytes / 1e9:.1f} GB and {size / 1e9:.1f} GB more would pass the bound of "
            f"{bound / 1e9:g} GB. Make room with `eigen-service cache prune --max-size {bound / 2e9:g}GB`, "
            "or set EIGEN_CACHE to a folder, which has no bound",
        )
    tally.bytes += size
