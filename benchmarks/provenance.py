"""Which code and which machine a result comes from."""

import platform
import re
import subprocess
from functools import cache
from pathlib import Path

from eigen_storage.system.machine import cpu_count, total_memory

ROOT = Path(__file__).parents[1]
CPUINFO = Path("/proc/cpuinfo")


@cache
def provenance() -> dict[str, str]:
    """The commit ends in `-dirty` if tracked files differ from it. It is `unknown` outside a repository."""
    describe = ["git", "describe", "--always", "--dirty", "--abbrev=12", "--exclude=*"]
    commit = subprocess.run(describe, cwd=ROOT, text=True, capture_output=True).stdout.strip()
    named = CPUINFO.exists() and re.search(r"model name\s*: (.*)", CPUINFO.read_text())
    processor = named[1] if named else platform.machine()
    machine = f"{cpu_count()} threads of {processor}, {total_memory() / 1e9:.0f} GB, {platform.system()}"
    return {"commit": commit or "unknown", "machine": machine}


def caption(recorded: dict[str, str] | None) -> str:
    if recorded is None:
        return "Measured at a commit and on a machine that were not recorded."
    return "Measured at commit {commit}, on {machine}.".format_map(recorded)
