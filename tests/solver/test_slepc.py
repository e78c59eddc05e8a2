"""SLEPc on MPI ranks, and life without it."""

import pytest

from eigen_service.pipeline import solve
from eigen_service.request import Request
from eigen_service.solvers import slepc
from eigen_service.workspace import Workspace
from tests.solver import gallery as g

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
