"""Both kernel sets against NumPy. The CUDA set runs on a card if there is one, and on the CPU always."""

import numpy as np
import pytest
import scipy.sparse as sp
import torch
from hypothesis import given
from hypothesis import strategies as st

from eigen_service.linalg.cpu import CpuKernels
from eigen_service.linalg.gpu import TorchKernels
from eigen_service.linalg.layout import WIDTH, Stacked, stack_of
from eigen_service.pipeline import search
from eigen_service.pipeline.solving import solve
from eigen_service.request import Request
from eigen_storage.errors import ResourceError
from tests.service import gallery as g

CARD = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA card")
TORCH_DEVICES = ["cpu", pytest.param("cuda", marks=CARD)]


@pytest.mark.parametrize("device", ["numba", *TORCH_DEVICES])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@given(rows=st.integers(1, 700), panels=st.integers(1, 4), seed=st.integers(0, 99))
def test_kernels(device, dtype, rows, panels, seed):
    kernels = CpuKernels() if device == "numba" else TorchKernels(device)
    rng = np.random.default_rng(seed)
    v, w = rng.standard_normal((rows, panels * WIDTH)), rng.standard_normal((rows, WIDTH))
    mix = rng.standard_normal((panels * WIDTH, panels * WIDTH - 3))
    mix *= np.kron(rng.random((panels, panels)) < 0.7, np.ones((WIDTH, WIDTH)))[:, :-3]  # blocks to skip
    matrix = sp.random_array((rows, rows), density=0.05, format="csr", rng=rng)
    stack, panel = kernels.upload(stack_of(v, dtype)), kernels.upload(stack_of(w, dtype))

    def close(actual, expected):
        np.testing.assert_allclose(actual, expected, atol=2000 * np.finfo(dtype).eps)

    close(kernels.overlap(stack, panel), v.T @ w)
    close(kernels.overlap(panel, stack), w.T @ v)
    np.testing.assert_allclose(kernels.overlap(stack, stack), v.T @ v, 1e-5, 2000 * np.finfo(dtype).eps)
    kernels.recur(kernels.sparse(matrix, dtype), stack[0], panel[0], panel[0], 2, -0.5, 3)
    close(kernels.download(panel[0]), w := 2 * matrix @ v[:, :WIDTH] - 0.5 * v[:, :WIDTH] + 3 * w)
    kernels.combine(stack, mix[:, :13], panel, add=True)
    close(kernels.download(panel[0]), w + np.pad(v @ mix[:, :13], ((0, 0), (0, 3))))
    kernels.combine(stack, mix, stack)
    close(Stacked(kernels.download(stack), mix.shape[1])[:, :], v @ mix)


@given(st.integers(0, 40), st.slices(9), st.integers(0, 45), st.integers(0, 45))
def test_stack_reads_like_a_matrix(columns, rows, start, stop):
    matrix = np.arange(9.0 * columns).reshape(9, columns)
    np.testing.assert_array_equal(
        Stacked(stack_of(matrix, float), columns)[rows, start:stop], matrix[rows, start:stop]
    )


@pytest.mark.parametrize("device", TORCH_DEVICES)
def test_block_solver_on_torch_kernels(monkeypatch, device):
    monkeypatch.setattr(search, "kernels_for", lambda _: TorchKernels(device))
    graph = g.with_repeats(g.random_graph(700, 0), g.path(4), 25)
    solution = solve(graph, Request(40, solver="block"))
    assert solution.spectrum.solvers == ("block",)
    g.assert_right(graph, solution.spectrum)


def test_a_missing_card_is_an_error(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(ResourceError, match="no CUDA card"):
        solve(g.path(3), Request(1, device="cuda"))
