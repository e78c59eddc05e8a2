"""SLEPc on MPI ranks, and life without it."""

import os
import re

import numpy as np
import pytest

from eigen_service.linalg.workspace import Workspace
from eigen_service.pipeline.solving import solve
from eigen_service.request import Request
from eigen_service.solvers import arpack, slepc
from eigen_storage.errors import ResourceError, SolverError
from tests.service import gallery as g

GRAPH = g.with_repeats(g.random_graph(601, 0), g.path(4), 4)


def test_arpack_stands_in_for_a_missing_slepc(monkeypatch):
    monkeypatch.setattr(slepc, "find_spec", lambda name: None)
    solution = solve(GRAPH, Request(10, ranks=2))
    assert solution.spectrum.solvers == ("arpack",)
    assert "not installed" in solution.fallbacks[0]
    g.assert_right(GRAPH, solution.spectrum)


@pytest.mark.slepc
@pytest.mark.parametrize(
    ("graph", "k", "tol"),
    [(GRAPH, 40, 1e-5), (GRAPH, 5, 1e-9), (g.cycle(2000), 5, 1e-5), (g.hypercube(9), 12, 1e-5)],
)
def test_two_ranks(tmp_path, graph, k, tol):
    solution = solve(graph, Request(k, tol=tol, ranks=2), Workspace(tmp_path))
    assert solution.spectrum.solvers == ("slepc",)
    g.assert_right(graph, solution.spectrum)
    assert not list(tmp_path.rglob("ranks-*"))


@pytest.mark.slepc
def test_the_launcher_gets_its_options_and_the_ranks(tmp_path):
    launcher = tmp_path / "my launcher"
    launcher.write_text(
        f'#!/bin/sh\necho "$1 $2 $3" > {tmp_path}/seen\nshift\n'
        'exec mpiexec --allow-run-as-root --mca btl self,sm --mca pml ob1 "$@"\n'
    )
    launcher.chmod(0o755)
    solution = solve(GRAPH, Request(5, ranks=2, launcher=f"'{launcher}' --queue=short"))
    assert solution.spectrum.solvers == ("slepc",)
    assert (tmp_path / "seen").read_text() == "--queue=short -n 2\n"


@pytest.mark.slepc
@pytest.mark.parametrize(("launcher", "cause"), [("false", "exited with status 1"), ("no-such", "not found")])
def test_a_failing_launcher_is_named(launcher, cause):
    solution = solve(GRAPH, Request(5, ranks=2, launcher=launcher))
    assert solution.spectrum.solvers == ("arpack",)
    assert cause in solution.fallbacks[0]


@pytest.mark.slepc
def test_a_rank_for_each_hyperthread(monkeypatch):
    monkeypatch.setenv("HWLOC_SYNTHETIC", "package:1 core:1 pu:2")
    solution = solve(GRAPH, Request(5, ranks=2, sides=("top",)))
    assert (solution.spectrum.solvers, solution.fallbacks) == (("slepc",), ())


@pytest.mark.slepc
def test_a_rank_may_use_the_cpus_of_its_job(monkeypatch, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        f"import os; open({str(tmp_path / 'cpus')!r}, 'w').write(str(sorted(os.sched_getaffinity(0))))"
    )
    monkeypatch.setenv(
        "PYTHONPATH", str(tmp_path), prepend=os.pathsep if "PYTHONPATH" in os.environ else None
    )
    solve(GRAPH, Request(5, ranks=1, sides=("top",)))
    assert (tmp_path / "cpus").read_text() == str(sorted(os.sched_getaffinity(0)))


@pytest.mark.slepc
@pytest.mark.parametrize(
    ("entries_per_row", "vectors", "ranks", "enough"),
    [(10, 2048, None, 2), (10, 5000, 2, 4), (3000, 50, 1, 4)],
    ids=["basis", "basis on ranks", "matrix"],
)
def test_a_share_past_32_bits_is_refused(entries_per_row, vectors, ranks, enough):
    indptr = entries_per_row * np.arange(2**20 + 1)
    with pytest.raises(ResourceError, match=f"32-bit indices. Use `eigen-service compute --ranks {enough}`,"):
        slepc.require_indices(indptr, vectors, ranks)
    slepc.require_indices(indptr, vectors, enough)


@pytest.mark.slepc
def test_the_ranks_that_a_refusal_names_do_the_job(monkeypatch):
    monkeypatch.setattr(slepc, "LARGEST_INT32", 25_000)
    with pytest.raises(ResourceError, match="32-bit") as refusal:
        solve(GRAPH, Request(5, solver="slepc"))
    ranks = int(re.search(r"--ranks (\d+)", str(refusal.value))[1])
    assert solve(GRAPH, Request(5, ranks=ranks, sides=("top",))).spectrum.solvers == ("slepc",)


@pytest.mark.slepc
def test_an_overflow_is_refused_before_any_search(monkeypatch, tmp_path):
    monkeypatch.setattr(slepc, "LARGEST_INT32", 15_000)
    with pytest.raises(ResourceError, match="32-bit"):
        solve(GRAPH, Request(40, ranks=2), Workspace(tmp_path))
    assert not list(tmp_path.iterdir())


def test_arpack_refuses_a_basis_past_its_indices(monkeypatch):
    monkeypatch.setattr(arpack, "LARGEST_INT32", 25_000)
    with pytest.raises(SolverError, match="32-bit indices, which `solver='block'`"):
        solve(GRAPH, Request(5, solver="arpack"))
