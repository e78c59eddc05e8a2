import gc
import os
import socket
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=25)
settings.load_profile("seeded")

FIRST = [
    "tests/storage/cache/",
    "tests/trainer/sweeps/test_sweep.py",
    "tests/service/solvers/test_contract.py",
    "tests/docker/",
    "tests/service/jobs/test_cluster.py",
    "tests/service/solvers/test_real_graphs.py",
    "tests/service/linalg/test_card.py",
    "tests/trainer/models/test_models.py",
    "tests/service/jobs/test_long_jobs.py",
    "tests/test_guest.py",
]
"""What takes long or waits for servers starts early, so that no core is idle at the end."""


def pytest_collection_modifyitems(items):
    """One process takes a whole file, or a whole folder of `FIRST`, and so makes its fixtures once."""

    def turn(item):
        return next((at for at, start in enumerate(FIRST) if item.nodeid.startswith(start)), len(FIRST))

    items.sort(key=turn)
    for item in items:
        group = FIRST[at] if (at := turn(item)) < len(FIRST) else item.nodeid.partition("::")[0]
        item.add_marker(pytest.mark.xdist_group(group))


def pytest_collection_finish():
    gc.freeze()  # or each full collection walks all that torch, pandas and Dask have imported


def pytest_unconfigure():
    gc.unfreeze()  # or Triton would report leaks


@pytest.fixture(scope="session")
def real_data():
    """The folder of real graphs, with `pyg/` and `graphs/` in it."""
    if os.environ.get("EIGEN_TEST_DATA") == "none":
        pytest.skip("EIGEN_TEST_DATA=none says that this machine has no real graphs")
    folder = Path(os.environ.get("EIGEN_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not (folder / "pyg").is_dir():
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        give_up(f"no real graphs in {folder}; set EIGEN_TEST_DATA to their folder")
    return folder


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    """Tests never read or write the user's own cache folder or settings."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("user-cache")))
        for name in ("EIGEN_CACHE", "EIGEN_DATA_ROOT", "EIGEN_SOLVER"):
            patch.delenv(name, raising=False)
        yield


@pytest.fixture(autouse=True)
def reachable_hosts(monkeypatch):
    """A test that would download from a real host fails instead, when its client looks the host up."""
    hosts, look_up = {None, "localhost", "127.0.0.1", "::1", socket.gethostname()}, socket.getaddrinfo

    def guarded(host, *args, **options):
        if host not in hosts:
            pytest.fail(f"a test asked for {host}")
        return look_up(host, *args, **options)

    monkeypatch.setattr(socket, "getaddrinfo", guarded)
    monkeypatch.setenv("no_proxy", "*")  # or a proxy on loopback would pass the request on
    return hosts
