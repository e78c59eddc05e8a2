"""Programs that some tests need, and loopback servers for the length of a test."""

import errno
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
NO_FLOCK = ("ENOSYS", "ENOLCK", "EOPNOTSUPP")


def unavailable(reason):
    """Skip the test. In CI nothing may be skipped, so there it fails."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def program(name):
    folders = [Path(sys.executable).parent, ROOT / ".venv/tools/bin", os.environ["PATH"]]
    found = shutil.which(name, path=os.pathsep.join(map(str, folders)))
    return found or unavailable(f"{name} is not installed; see `make tools`")


def forbid_flock(monkeypatch, code):
    """As a file system without locks does."""

    def flock(*_):
        raise OSError(getattr(errno, code), code)

    monkeypatch.setattr("fcntl.flock", flock)


def free_ports(count):
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in sockets]


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"{condition} did not come true in {seconds} s")
        time.sleep(0.02)
    return result


def listens(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port), timeout=1):
        return True
    return False


@contextmanager
def running(command, **options):
    """A process that is killed afterwards, together with its children."""
    with subprocess.Popen(list(map(str, command)), start_new_session=True, **options) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
