"""The Python entries from several threads, on the layer that Numba falls back on without OpenMP."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np

import eigen_trainer
from eigen_service import eigenpairs
from eigen_service.linalg import layout, products
from tests.programs import ROOT
from tests.service import gallery as g
from tests.trainer.oracles import communities, dense_spectrum


def solve():
    return eigenpairs(g.random_graph(1500, 0).adjacency, 8, cache=False).top.values


def train():
    graph = communities(nodes=600, splits=1)
    return eigen_trainer.fit(graph, dense_spectrum(graph, 24), epochs=30, device="cpu").probabilities


def multiply():
    stack = layout.stack_of(np.ones((20_000, 32)), np.float32)
    return sum(products.overlap(stack, stack) for _ in range(200))


def test_threads_take_turns_on_the_work_queue():
    settings = {"NUMBA_THREADING_LAYER": "workqueue", "PYTHONPATH": str(ROOT)}
    result = subprocess.run(
        [sys.executable, __file__], env=os.environ | settings, capture_output=True, text=True
    )
    assert (result.returncode, result.stdout) == (0, "workqueue\n"), result.stderr


if __name__ == "__main__":
    jobs = [solve, train, multiply]
    alone = [job() for job in jobs]
    with ThreadPoolExecutor(2 * len(jobs)) as pool:
        together = [pool.submit(job) for job in 2 * jobs]
    for expected, found in zip(2 * alone, together, strict=True):
        np.testing.assert_array_equal(found.result(), expected)
    print(numba.threading_layer())
