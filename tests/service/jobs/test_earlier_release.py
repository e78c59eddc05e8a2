"""What release 0.1.0 left on disk. The fixtures are never made again.

Its `compute --k 6 --solver block` wrote `store` and `cache` for a synthetic ring with chords. A second job,
for `stopped`, was killed when it had finished the bottom end.
"""

import shutil
from pathlib import Path

import numpy as np
import pytest

from eigen_service.certify.verification import verify_store
from eigen_service.jobs.job import Job, run
from eigen_service.linalg.operator import SIGN
from eigen_service.request import Request
from eigen_service.solvers import block
from eigen_storage.cache import open_cache, upkeep
from eigen_storage.store import open_store
from tests.service import gallery as g


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(Path(__file__).with_name("fixtures") / "0.1.0", tmp_path / "copy")


@pytest.fixture
def searched(monkeypatch):
    """The sign of each end that a solver has worked on."""
    signs, solve = set(), block.solve
    monkeypatch.setattr(block, "solve", lambda problem: signs.add(problem.operator.sign) or solve(problem))
    return signs


def compute(folder, out, k=6, use_cache=True):
    graph, request = open_store(folder / "store").graph, Request(k, solver="block")
    outcome = run(Job(lambda: graph, request, str(folder / out), False, str(folder / "cache"), use_cache))
    g.assert_right(graph, open_store(folder / out).spectrum)
    return outcome


def test_its_store_opens_whole_and_is_not_written_again(folder):
    store = open_store(folder / "store")
    verify_store(store)
    graph = store.graph
    assert (graph.nodes, graph.edges, graph.features.shape, len(graph.splits)) == (560, 838, (560, 1), 10)
    assert graph.class_names[graph.labels].tolist() == ["ab"[int(node[1:]) % 2] for node in graph.ids]
    assert not compute(folder, "store").written


@pytest.mark.parametrize("k", [6, 4])
def test_its_cache_serves_hits(folder, searched, k):
    assert [fault for _, fault in upkeep.verify(open_cache(folder / "cache"))] == [None]
    assert (compute(folder, "new", k).cache, searched) == ("hit", set())
    old, new = (open_store(folder / name).spectrum for name in ("store", "new"))
    for side, end in new.ends.items():
        np.testing.assert_array_equal(end.vectors, old.ends[side].vectors[:, :k])


def test_its_cache_is_extended(folder):
    assert compute(folder, "new", 12).cache == "extended"


def test_its_stopped_job_resumes(folder, searched):
    assert compute(folder, "stopped", use_cache=False).written
    assert searched == {SIGN["top"]}
    assert not (folder / ".stopped.work").exists()
