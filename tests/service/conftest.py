import os
from importlib.util import find_spec

import pytest

from eigen_service.pipeline.solving import solve
from eigen_service.request import Request
from eigen_service.solvers import ITERATIVE
from eigen_service.transforms import costs

WITH_SLEPC = pytest.mark.slepc
BACK_ENDS = [
    pytest.param({"solver": "dense"}, id="dense"),
    pytest.param({"solver": "block"}, id="block"),
    pytest.param({"solver": "arpack"}, id="arpack"),
    pytest.param({"solver": "slepc"}, id="slepc", marks=WITH_SLEPC),
]


@pytest.fixture(autouse=True)
def _needs_slepc(request):
    """`make test-slepc` runs the marked tests, and there they may not skip."""
    if request.node.get_closest_marker("slepc") and not find_spec("slepc4py"):
        give_up = pytest.fail if os.environ.get("EIGEN_TEST_SLEPC") else pytest.skip
        give_up("SLEPc is not installed; `make test-slepc` runs this")


@pytest.fixture(params=[costs.MANY_PAIRS, 0], ids=["one panel", "two panels"])
def either_block_width(request, monkeypatch):
    """Lets a small job take the blocks that large ones do."""
    monkeypatch.setattr(costs, "MANY_PAIRS", request.param)


@pytest.fixture(params=BACK_ENDS)
def spectrum_of(request):
    """Solves with each back end in turn, and lets no other one stand in for it."""

    def run(graph, k, **settings):
        solution = solve(graph, Request(k, **request.param, **settings))
        assert not solution.fallbacks
        assert set(solution.spectrum.solvers) & set(ITERATIVE) <= {request.param["solver"]}
        return solution.spectrum

    return run
