"""Both kernel sets against NumPy. The CUDA set runs on a card if there is one, and on the CPU always."""

import numpy as np
import pytest
import scipy.sparse as sp
import torch
from hypothesis import given
from hypothesis import strategies as st

from eigen_service.linalg import gpu
from eigen_service.linalg.cpu import CPU
from eigen_service.linalg.layout import WIDTH, Stacked, stack_of

CARD = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA card")


@pytest.fixture(scope="module", params=["numba", "cpu", pytest.param("cuda", marks=CARD)])
def kernels(request):
    with pytest.MonkeyPatch.context() as patch:  # so that a few rows make several tiles
        patch.setattr(gpu, "RUN", 24)
        patch.setattr(gpu, "SCRATCH", 4000)
        yield CPU if request.param == "numba" else gpu.TorchKernels(request.param)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@given(rows=st.integers(1, 700), panels=st.integers(1, 4), seed=st.integers(0, 99))
def test_kernels(kernels, dtype, rows, panels, seed):
    rng = np.random.default_rng(seed)
    v, w = rng.standard_normal((rows, panels * WIDTH)), rng.standard_normal((rows, WIDTH))
    mix = rng.standard_normal((panels * WIDTH, panels * WIDTH - 3))
    mix *= np.kron(rng.random((panels, panels)) < 0.7, np.ones((WIDTH, WIDTH)))[:, :-3]  # blocks to skip
    matrix = sp.random_array((rows, rows), density=0.05, format="csr", rng=rng)
    stack, panel = (kernels.load(Stacked(stack_of(x, dtype), x.shape[1])) for x in (v, w))

    def close(actual, expected, rtol=1e-7):
        (actual,) = kernels.download(actual)
        actual = np.hstack(list(actual)) if actual.ndim == 3 else actual
        np.testing.assert_allclose(actual, expected, rtol, 2000 * np.finfo(dtype).eps)

    close(kernels.overlap(stack, panel), v.T @ w)
    close(kernels.overlap(panel, stack), w.T @ v)
    close(kernels.overlap(stack, stack), v.T @ v, 1e-5)

    x, values = v.astype(dtype).astype(float), rng.random(panels * WIDTH)
    r = matrix @ x - x * values
    moments = kernels.moments(kernels.sparse(matrix, float), stack, values)
    np.testing.assert_allclose(moments, np.sum([x * x, x * r, r * r], axis=1), 1e-12, 1e-11)

    chosen, taken = rng.integers(rows, size=50), kernels.empty(panels, 50, dtype)
    kernels.take(stack, kernels.upload(chosen), taken)
    close(taken, v[chosen])

    for c in (0, 3):
        kernels.recur(kernels.sparse(matrix, dtype), stack[:1], panel, panel, 2, -0.5, c)
        close(panel, w := 2 * matrix @ v[:, :WIDTH] - 0.5 * v[:, :WIDTH] + c * w)
    kernels.combine(stack, mix[:, :13], panel, add=True)
    close(panel, w + np.pad(v @ mix[:, :13], ((0, 0), (0, 3))))
    kernels.combine(stack, mix, stack)
    close(stack, np.pad(v @ mix, ((0, 0), (0, 3))))
    kept, (expected,) = kernels.collect(stack, rows, mix.shape[1], np.dtype(dtype)), kernels.download(stack)
    for vectors in (kept, kept.on_host()):
        np.testing.assert_array_equal(vectors[:, :], Stacked(expected, mix.shape[1])[:, :])


def test_eigh_reads_the_upper_triangle(kernels):
    values, vectors = kernels.eigh(np.array([[2.0, 1], [7, 2]]))
    np.testing.assert_allclose(values, [1, 3])
    np.testing.assert_allclose(vectors / vectors[0], [[1, 1], [-1, 1]])


def test_the_probes_numbers_are_gaussian_and_new_each_time(kernels):
    rng, stack = np.random.default_rng(0), kernels.empty(2, 4000, np.float32)
    for part in (stack[:1], stack[1:]):
        kernels.random(part, rng, gaussian=True)
    numbers = np.hstack(list(kernels.download(stack)[0]))
    assert [np.mean(numbers**power) for power in (1, 2, 4)] == pytest.approx([0, 1, 3], rel=0.04, abs=0.02)
    assert np.abs(np.corrcoef(numbers.T) - np.eye(2 * WIDTH)).max() < 0.08


@given(st.integers(0, 40), st.slices(9), st.integers(0, 45), st.integers(0, 45))
def test_stack_reads_like_a_matrix(columns, rows, start, stop):
    matrix = np.arange(9.0 * columns).reshape(9, columns)
    np.testing.assert_array_equal(
        Stacked(stack_of(matrix, float), columns)[rows, start:stop], matrix[rows, start:stop]
    )
