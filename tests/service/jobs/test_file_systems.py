"""Jobs on the file systems of clusters, as far as a local disk can be made to act like them."""

import errno
import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest
import scipy.sparse as sp
from click.testing import CliRunner

from eigen_service.cli import main
from eigen_service.jobs.resuming import workspace_beside
from eigen_service.linalg.workspace import Workspace
from eigen_service.pipeline.solving import solve
from eigen_service.request import Request
from eigen_service.solvers import slepc_ranks
from eigen_storage.errors import SolverError
from eigen_storage.system.places import lease
from tests.programs import NO_FLOCK, ROOT, forbid_flock
from tests.service import gallery as g

GRAPH = g.with_repeats(g.random_graph(601, 0), g.path(4), 4)


@pytest.fixture
def nfs(monkeypatch):
    """A deleted file stays in its folder, under a hidden name, while it is open or mapped."""
    rmdir = os.rmdir

    def remove(path, *, dir_fd=None):
        folder = Path("" if dir_fd is None else f"/proc/self/fd/{dir_fd}", path).resolve()
        in_use = Path("/proc/self/maps").read_text().splitlines()
        for link in Path("/proc/self/fd").iterdir():
            with suppress(OSError):
                in_use.append(str(link.readlink()))
        if any(f"{folder}/" in name for name in in_use):
            raise OSError(errno.ENOTEMPTY, os.strerror(errno.ENOTEMPTY), str(folder))
        rmdir(path, dir_fd=dir_fd)

    monkeypatch.setattr(os, "rmdir", remove)


def compute(folder, *options):
    sp.save_npz(folder / "graph.npz", GRAPH.adjacency)
    arguments = ["compute", "--edges", folder / "graph.npz", "--k", 10, "--out", folder / "eig.zarr"]
    return CliRunner().invoke(
        main, list(map(str, [*arguments, "--no-cache", *options])), catch_exceptions=False
    )


@pytest.mark.usefixtures("nfs")
@pytest.mark.parametrize(
    "option",
    [
        "--solver=block",
        "--solver=arpack",
        pytest.param("--solver=slepc", marks=pytest.mark.slepc),
        pytest.param("--ranks=2", marks=pytest.mark.slepc),
    ],
)
def test_a_job_on_nfs_leaves_only_its_store(tmp_path, option):
    result = compute(tmp_path, option)
    assert result.exit_code == 0, result.stderr
    assert "gave up" not in result.stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["eig.zarr", "graph.npz"]


@pytest.mark.slepc
@pytest.mark.usefixtures("nfs")
def test_slepcs_error_is_not_lost_to_its_folder(monkeypatch, tmp_path):
    def fail(*_):
        raise SolverError("it failed with its matrix mapped")

    monkeypatch.setattr(slepc_ranks, "_write", fail)
    solution = solve(GRAPH, Request(5, solver="slepc"), Workspace(tmp_path))
    assert "with its matrix mapped" in solution.fallbacks[0]


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("code", NO_FLOCK)
def test_a_job_runs_without_flock(monkeypatch, tmp_path, code):
    forbid_flock(monkeypatch, code)
    result = compute(tmp_path, "--solver=block")
    assert result.exit_code == 0, result.stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["eig.zarr", "graph.npz"]


def test_jobs_take_turns_without_flock(monkeypatch, tmp_path):
    forbid_flock(monkeypatch, "ENOLCK")
    inside = threading.Lock()

    def job(key):
        with workspace_beside(tmp_path / "out", key) as workspace:
            assert inside.acquire(blocking=False)
            time.sleep(0.1)
            assert workspace.folder.is_dir()
            inside.release()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(job, "abcd"))


def test_without_flock_a_job_killed_on_another_host_is_resumed(monkeypatch, tmp_path):
    killed = f"""
import os, pathlib, platform, socket, pytest
platform.node = socket.gethostname = lambda: "another-node"
from eigen_service.jobs.resuming import workspace_beside
from tests.programs import forbid_flock
forbid_flock(pytest.MonkeyPatch(), "ENOSYS")
with workspace_beside(pathlib.Path({str(tmp_path / "out")!r}), "key") as workspace:
    (workspace.folder / "work.npy").touch()
    os._exit(0)
"""
    subprocess.run([sys.executable, "-c", killed], check=True, cwd=ROOT)
    forbid_flock(monkeypatch, "ENOSYS")
    monkeypatch.setattr(lease, "EXPIRY_SECONDS", 1)
    with workspace_beside(tmp_path / "out", "key") as workspace:
        assert (workspace.folder / "work.npy").exists()
    assert not list(tmp_path.iterdir())
