"""Running a command under a cap, and reading the peak memory of all its processes."""

import subprocess
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil


@dataclass(frozen=True)
class Watched:
    seconds: float
    peak: int
    """Resident bytes, summed over the processes, each at its own peak."""
    capped: bool
    failed: bool


def watch(command: list[str], cap: float = float("inf"), marker: Path | None = None) -> Watched:
    """The cap counts from when `marker` was made, or from now if there is none."""
    peaks: dict[int, int] = {}
    launched = time.time()

    def elapsed() -> float:
        if marker is None:
            return time.time() - launched
        return time.time() - marker.stat().st_mtime if marker.exists() else 0

    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        root = psutil.Process(process.pid)
        while elapsed() <= max(cap, 0):
            with suppress(psutil.Error, OSError, IndexError):
                for each in (root, *root.children(recursive=True)):
                    status = Path(f"/proc/{each.pid}/status").read_text()
                    peaks[each.pid] = 1024 * int(status.split("VmHWM:")[1].split()[0])
            with suppress(subprocess.TimeoutExpired):
                process.wait(0.25)
                break
        seconds, capped = elapsed(), process.poll() is None
        process.terminate()
    return Watched(seconds, sum(peaks.values()), capped, not capped and process.returncode != 0)
