"""Tight memory, stopped jobs, and starting from an earlier spectrum."""

import errno
import shutil
from contextlib import suppress
from types import SimpleNamespace

import numpy as np
import pytest

from eigen_service.jobs.resuming import workspace_beside
from eigen_service.linalg.operator import EndOperator
from eigen_service.linalg.workspace import Workspace
from eigen_service.pipeline.solving import solve
from eigen_service.request import Request
from eigen_service.runtime import memory
from eigen_service.solvers import journal, krylov
from eigen_storage.errors import ResourceError
from tests.service import gallery as g

GRAPH = g.with_repeats(g.random_graph(2500, 0), g.star(4), 10)
REQUEST = Request(200, solver="block")


class Work:
    """Counts sparse products, and stops the job as Ctrl-C would when they reach `limit`."""

    def __init__(self, monkeypatch):
        self.done, self.limit, recur = 0, None, EndOperator.recur

        def counted(*arguments):
            self.done += 1
            if self.done == self.limit:
                raise KeyboardInterrupt
            recur(*arguments)

        monkeypatch.setattr(EndOperator, "recur", counted)

    def of(self, *arguments):
        self.done = 0
        self.spectrum = solve(GRAPH, *arguments).spectrum
        return self.done


@pytest.fixture
def work(monkeypatch):
    monkeypatch.setattr(journal, "INTERVAL", 0)
    monkeypatch.setattr(journal, "PATIENCE", 0)
    return Work(monkeypatch)


def tight(vectors):
    return Request(200, solver="block", memory=memory.resident(GRAPH) + vectors * 4 * GRAPH.nodes)


@pytest.mark.usefixtures("either_block_width")
def test_memory_bounds_the_basis(monkeypatch, tmp_path):
    sizes, extend = [], krylov.KrylovSpace.extend

    def watched(space):
        sizes.append(space.projected.shape[1] + space.operator.size - space.operator.room)
        extend(space)

    monkeypatch.setattr(krylov.KrylovSpace, "extend", watched)
    solution = solve(GRAPH, tight(470), Workspace(tmp_path))
    assert max(sizes) < 470 - 64
    assert not solution.fallbacks
    g.assert_right(GRAPH, solution.spectrum)


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        (tight(300), "`k=200` needs about"),
        (Request(2, memory=10**6), "Holding graph needs about"),
        (Request(2, solver="dense", memory=tight(300).memory), "Dense LAPACK on 2,5.. nodes"),
    ],
)
def test_a_job_that_cannot_fit_is_refused_before_any_work(work, request_, message):
    with pytest.raises(ResourceError, match=message):
        work.of(request_)
    assert work.done == 0


@pytest.mark.parametrize("request_", [REQUEST, tight(470)], ids=["roomy", "tight"])
@pytest.mark.parametrize("share", [0.35, 0.5, 0.85])
@pytest.mark.usefixtures("either_block_width")
def test_a_stopped_job_resumes(work, tmp_path, request_, share):
    whole = work.of(request_)
    work.limit = int(share * whole)
    with pytest.raises(KeyboardInterrupt), workspace_beside(tmp_path / "out", "key") as workspace:
        work.of(request_, workspace)
    work.limit = None
    with workspace_beside(tmp_path / "out", "key") as workspace:
        repeated = work.of(request_, workspace) - (1 - share) * whole
        g.assert_right(GRAPH, work.spectrum)
    assert repeated < whole / 4
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("damage", ["truncate", "zero", "flip", "delete"])
def test_a_damaged_checkpoint_costs_only_time(work, tmp_path, damage):
    work.limit = int(0.85 * work.of(REQUEST))
    with pytest.raises(KeyboardInterrupt):
        work.of(REQUEST, Workspace(tmp_path))
    files = [*tmp_path.rglob("*.npy"), *tmp_path.rglob("*.basis")]
    assert len(files) == 2
    for file in files:
        content = np.fromfile(file, np.uint8)
        half = len(content) // 2
        content[half : half + 4000] = {"zero": 0, "flip": 0xFF}.get(damage, content[half : half + 4000])
        content[: half if damage == "truncate" else None].tofile(file)
        if damage == "delete":
            file.unlink()
    work.limit = None
    work.of(REQUEST, Workspace(tmp_path))
    assert work.spectrum.solvers == ("block",)
    g.assert_right(GRAPH, work.spectrum)


def test_another_graph_does_not_resume(tmp_path):
    for key in ("one", "other"):
        with suppress(KeyboardInterrupt), workspace_beside(tmp_path / "out", key) as workspace:
            (workspace.folder / f"{key}.npy").touch()
            raise KeyboardInterrupt
    assert [path.name for path in tmp_path.rglob("*.npy")] == ["other.npy"]


def test_a_workspace_serves_another_k(tmp_path):
    graph = g.rook(26)
    for k in (60, 90):
        solution = solve(graph, Request(k, solver="block"), Workspace(tmp_path))
        assert not solution.fallbacks
        g.assert_right(graph, solution.spectrum)


def test_a_small_disk_is_refused_before_any_work(work, monkeypatch, tmp_path):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=5e6))
    with pytest.raises(ResourceError, match="needs about 8 MB of disk"):
        work.of(REQUEST, Workspace(tmp_path))
    assert work.done == 0


def test_a_checkpoint_that_cannot_be_written_costs_nothing(work, monkeypatch, tmp_path):
    def full(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(journal.Journal, "_append", full)
    work.of(REQUEST, Workspace(tmp_path))
    g.assert_right(GRAPH, work.spectrum)


def test_vectors_that_cannot_be_written_leave_no_file(tmp_path):
    def panels():
        yield np.zeros((9, 16))
        raise OSError(errno.ENOSPC, "No space left on device")

    with pytest.raises(OSError, match="No space"):
        Workspace(tmp_path).collect(panels(), 9, 32, np.dtype(float))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("solver", ["block", "dense"])
def test_an_earlier_spectrum_is_extended(work, solver):
    start = solve(GRAPH, Request(150, solver=solver)).spectrum
    fresh = work.of(REQUEST)
    assert work.of(REQUEST, None, start) < fresh
    g.assert_right(GRAPH, work.spectrum)
    np.testing.assert_allclose(work.spectrum.top.vectors[:, :3], start.top.vectors[:, :3], atol=1e-6)


def test_a_coarser_spectrum_is_not_passed_off(work):
    start = solve(GRAPH, Request(200, solver="block", tol=1e-3)).spectrum
    work.of(Request(200, solver="block", tol=1e-8), None, start)
    g.assert_right(GRAPH, work.spectrum)
