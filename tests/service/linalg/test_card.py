"""A card's path, without a card: what crosses, what waits, where tensors are, and who takes the card."""

import logging
import pickle
import subprocess
import sys
from itertools import groupby

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from eigen_service.certify import certificate
from eigen_service.linalg import gpu
from eigen_service.linalg.workspace import Workspace
from eigen_service.pipeline import devices
from eigen_service.pipeline.solving import solve
from eigen_service.request import Request
from eigen_service.runtime import memory
from eigen_service.solvers import block, journal, krylov
from eigen_service.transforms.filters import Chebyshev
from eigen_storage.datasets import load_dataset
from eigen_storage.errors import ResourceError, SolverError
from tests.service import gallery as g
from tests.service.linalg.traffic import Traffic

GRAPH = g.union(g.with_repeats(g.random_graph(900, 0), g.star(4), 6), g.path(7), g.complete(4))
"""It has pairs from a search, from LAPACK and from twins."""


def noting(monkeypatch, owner, name, events, before, after=None):
    function = getattr(owner, name)

    def noted(*arguments):
        events.append(before)
        result = function(*arguments)
        events.append(after)
        return result

    monkeypatch.setattr(owner, name, noted)


def test_pubmed_stays_on_the_card_and_seldom_waits(real_data, on_torch, monkeypatch, tmp_path):
    graph = load_dataset("pubmed", real_data / "pyg")
    monkeypatch.setattr(journal, "INTERVAL", np.inf)  # a card is done before a checkpoint is due
    traffic = Traffic(monkeypatch, rows=graph.nodes // 4)
    events = traffic.events
    noting(monkeypatch, krylov.KrylovSpace, "extend", events, "step", "done")
    noting(monkeypatch, Chebyshev, "apply", events, "filter")
    with traffic:
        solution = solve(graph, Request(1024), Workspace(tmp_path))
    assert (solution.spectrum.solvers, solution.fallbacks) == (("block",), ())

    crossings = [event for event, _ in groupby(e for e in events if e in ("rows", "product"))]
    assert crossings == ["rows", "product", "rows"]
    assert events[events.index("product") :].count("rows") == 2  # the two ends
    starts = [at for at, event in enumerate(events) if event == "step"]
    assert len(starts) > 100
    assert max(events[at : events.index("done", at)].count("wait") for at in starts) <= 2
    # With the Lanczos steps of the plan and the probe, and all that happens between steps.
    assert events.count("wait") <= 2 * events.count("filter")


class OneDevice(TorchDispatchMode):
    """Meta tensors let some mixtures pass that a card refuses, and have no sparse product."""

    def __torch_dispatch__(self, function, types, arguments=(), options=None):
        tensors = [each for each in tree_leaves([arguments, options]) if isinstance(each, torch.Tensor)]
        assert len({tensor.device for tensor in tensors if tensor.ndim}) <= 1, function
        if function.overloadpacket is torch.ops.aten.addmm and arguments[1].is_sparse_csr:
            return (options or {}).get("out", torch.empty_like(arguments[0]))
        return function(*arguments, **(options or {}))


def test_no_tensor_is_on_the_wrong_device(on_torch, monkeypatch):
    """Meta tensors hold no values, so a second solve is told what the first one downloaded."""
    answers, real = [], gpu.TorchKernels

    class Recording(real):
        def download(self, *arrays):
            answers.append(super().download(*arrays))
            return [array.copy() for array in answers[-1]]

    class Meta(real):
        def download(self, *arrays):
            assert [(x.device.type, x.shape) for x in arrays] == [("meta", x.shape) for x in answers[0]]
            return answers.pop(0)

    request = Request(260, solver="block")  # enough for twins and for the sketch
    monkeypatch.setattr(certificate, "_chi_squared", lambda freedom: freedom * 1e-4)  # which leaves suspects
    monkeypatch.setattr(gpu, "TorchKernels", Recording)
    expected = solve(GRAPH, request).spectrum
    monkeypatch.setattr(gpu, "TorchKernels", lambda _: Meta("meta"))
    monkeypatch.setattr(gpu.OnCard, "on_host", lambda vectors: vectors)
    monkeypatch.setattr(torch, "Generator", lambda _, real=torch.Generator: real())
    with OneDevice():
        spectrum = solve(GRAPH, request).spectrum
    assert not answers
    assert spectrum.top.vectors.source.is_meta
    np.testing.assert_array_equal(spectrum.top.values, expected.top.values)


def test_a_small_card_bounds_the_basis(on_torch, monkeypatch):
    graph, sizes, restart = g.random_graph(1500, 0), [], krylov.KrylovSpace.restart
    room = memory.resident(graph) + 400 * 4 * graph.nodes
    monkeypatch.setattr(gpu.TorchKernels, "memory", lambda _: room)
    monkeypatch.setattr(
        krylov.KrylovSpace, "restart", lambda space, *ritz: sizes.append(space.size) or restart(space, *ritz)
    )
    solution = solve(graph, Request(140, solver="block"))
    assert 0 < max(sizes) < 400 - 96
    assert not solution.fallbacks
    g.assert_right(graph, solution.spectrum)
    with pytest.raises(ResourceError, match=r"end needs about .* `device='cpu'`"):
        solve(graph, Request(300, solver="block"))


def test_a_slow_job_on_a_card_is_resumed(on_torch, monkeypatch, tmp_path):
    steps, extend = [], krylov.KrylovSpace.extend

    def stopped_once(space):
        steps.append((space.operator.sign, space.size))
        if len({sign for sign, _ in steps}) == 2 and steps[-1][1] == 64 and steps.count(steps[-1]) == 1:
            raise KeyboardInterrupt
        extend(space)

    monkeypatch.setattr(journal, "INTERVAL", 0)
    monkeypatch.setattr(journal, "PATIENCE", 0)
    monkeypatch.setattr(krylov.KrylovSpace, "extend", stopped_once)
    with pytest.raises(KeyboardInterrupt):
        solve(GRAPH, Request(20, solver="block"), Workspace(tmp_path))
    g.assert_right(GRAPH, solve(GRAPH, Request(20, solver="block"), Workspace(tmp_path)).spectrum)
    assert len(set(steps)) == len(steps) - 1  # only the step that was stopped is made again


def test_another_solver_goes_on_from_pairs_on_the_card(on_torch, monkeypatch, tmp_path):
    honest = block.solve

    def half(problem):
        if len(problem.operator.locked) > 1:
            raise SolverError("on purpose")
        return problem.keep(honest(problem).source[:1], 10)

    monkeypatch.setattr(block, "solve", half)
    solution = solve(GRAPH, Request(30, solver="block"), Workspace(tmp_path))
    assert "block" not in solution.spectrum.solvers
    g.assert_right(GRAPH, solution.spectrum)


def test_a_missing_card_is_an_error(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(ResourceError, match="no CUDA card"):
        solve(g.path(3), Request(1, device="cuda"))


@pytest.fixture
def card(monkeypatch):
    """A card that starts in no time, played by the CPU. The list gets the device each time it is taken."""
    taken, real = [], gpu.TorchKernels
    monkeypatch.setattr(devices, "has_card", lambda: True)
    monkeypatch.setattr(devices, "START_SECONDS", 0)
    monkeypatch.setattr(devices, "WARM_SECONDS", 0)
    monkeypatch.setattr(
        real, "__init__", lambda self, name, init=real.__init__: taken.append(name) or init(self, "cpu")
    )
    return taken


def test_auto_takes_a_card_once(card):
    spectrum = solve(GRAPH, Request(20, solver="block", device="auto")).spectrum
    assert card == ["cuda"]
    assert isinstance(spectrum.top.vectors, np.ndarray)  # as they come from a card
    g.assert_right(GRAPH, spectrum)


@pytest.mark.parametrize(
    ("graph", "settings"),
    [(g.path(8000), {"sides": ("top",)}), (GRAPH, {"solver": "arpack"}), (GRAPH, {"solver": "dense"})],
    ids=["shift-invert", "arpack", "dense"],
)
def test_auto_leaves_the_card_alone_where_it_is_of_no_use(card, graph, settings):
    spectra = [solve(graph, Request(5, device=name, **settings)).spectrum for name in ("auto", "cpu")]
    assert not card
    np.testing.assert_array_equal(*(spectrum.top.vectors[:, :] for spectrum in spectra))


@pytest.mark.parametrize("error", [torch.OutOfMemoryError, RuntimeError])
@pytest.mark.parametrize("call", ["sparse", "eigh", "take"], ids=["start", "solve", "final form"])
def test_auto_goes_on_without_a_card_that_fails(card, monkeypatch, caplog, call, error):
    def fail(*arguments):
        raise error("CUDA error: on purpose\nand some advice")

    monkeypatch.setattr(gpu.TorchKernels, call, fail)
    with caplog.at_level(logging.INFO):
        solution = solve(GRAPH, Request(5, solver="block", device="auto"))
    assert (card, solution.fallbacks) == (["cuda"], ())
    assert "Going on without the card" in caplog.text
    g.assert_right(GRAPH, solution.spectrum)
    with pytest.raises(ResourceError, match=r"^The card [^\n]* `device='cpu'`\.$"):
        solve(GRAPH, Request(5, solver="block", device="cuda"))


@pytest.mark.parametrize("name", ["auto", "cuda"])
def test_a_task_travels_without_its_card(card, name):
    here = devices.Devices(name)
    assert here.for_work(1) is here.card
    there = pickle.loads(pickle.dumps(here))
    assert (there.name, there.card, card) == (name, None, ["cuda"])


def test_auto_imports_torch_neither_for_a_small_graph_nor_without_a_card():
    script = """
import sys
from eigen_service.pipeline import devices, solving
from eigen_service.request import Request
from tests.service.gallery import random_graph

asked, has_card = [], devices.has_card
devices.has_card = lambda: asked.append(1)
solving.solve(random_graph(3000, 0), Request(8, device="auto"))
devices.has_card = has_card
print(asked, devices.Devices("auto").for_work(1e9) is devices.CPU, "torch" in sys.modules)
"""
    command = ["env", "CUDA_VISIBLE_DEVICES=", sys.executable, "-c", script]
    assert subprocess.check_output(command, text=True) == "[] True False\n"
