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
    pytest.param({"solver": "block", "on_torch": True}, id="block on torch"),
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


@pytest.fixture
def on_torch(monkeypatch):
    """A card's path, on the CPU. Its calls are too small here to repay a second thread."""
    import torch

    monkeypatch.setenv("EIGEN_KERNELS", "torch")
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.fixture(params=BACK_ENDS)
def spectrum_of(request):
    """Solves with each back end in turn, and lets no other one stand in for it."""
    if request.param.get("on_torch"):
        request.getfixturevalue("on_torch")

    def run(graph, k, **settings):
        solution = solve(graph, Request(k, solver=request.param["solver"], **settings))
        assert not solution.fallbacks
        assert set(solution.spectrum.solvers) & set(ITERATIVE) <= {request.param["solver"]}
        return solution.spectrum

    return run
