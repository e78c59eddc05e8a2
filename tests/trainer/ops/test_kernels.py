"""The compiled kernels against NumPy and SciPy."""

import numpy as np
import pytest
import scipy.sparse as sp
import torch
from hypothesis import given
from hypothesis import strategies as st

from eigen_trainer.ops.layers import MLP, dropout
from eigen_trainer.ops.placement import Placement
from eigen_trainer.ops.sparse import Sparse

seeds = st.integers(0, 2**32 - 1)


@given(
    seeds,
    st.integers(1, 200),
    st.integers(1, 140),
    st.integers(1, 40),
    st.sampled_from([0, 0.4]),
    st.booleans(),
)
def test_the_fused_mlp_is_its_two_layers(seed, nodes, hidden, classes, rate, training):
    matrix = sp.random_array((nodes, 9), density=0.7, format="csr", dtype=np.float32, rng=seed)
    x = Sparse.of(matrix, Placement.named("cpu"))
    torch.manual_seed(seed)
    mlp, grad, results = MLP(9, hidden, classes, rate).train(training), torch.randn(nodes, classes), []
    for function in (mlp, torch.nn.Sequential(mlp.first, mlp.second)):
        torch.manual_seed(seed)
        out = function(x)
        results.append([out, *torch.autograd.grad(out, list(mlp.parameters()), grad)])
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-5)


@pytest.mark.parametrize("rate", [0.1, 0.5, 0.9])
def test_dropout_is_unbiased_and_uncorrelated(rate):
    torch.manual_seed(0)
    first, second = (dropout(torch.ones(4000, 64), rate, training=True) for _ in range(2))
    torch.testing.assert_close(first.unique(), torch.tensor([0, 1 / (1 - rate)]))
    kept, again = (first > 0).double().view(-1), (second > 0).double().view(-1)
    noise = 4 / len(kept) ** 0.5
    assert abs(kept.mean() - (1 - rate)) < noise
    for other in (again, *(kept.roll(lag) for lag in (1, 2, 16, 64, 65))):
        assert abs(np.corrcoef(kept, other)[0, 1]) < noise


@pytest.mark.parametrize("relu", [False, True])
def test_dropout_uses_one_mask_in_both_directions(relu):
    torch.manual_seed(0)
    x, grad = torch.randn(50, 37, requires_grad=True), torch.randn(37, 50).T
    out = dropout(x, 0.3, training=True, relu=relu)
    plain = (x.relu() if relu else x) * (out != 0) / 0.7
    assert (out != 0).double().mean() == pytest.approx(0.35 if relu else 0.7, abs=0.04)
    torch.testing.assert_close(out, plain)
    torch.testing.assert_close(*(torch.autograd.grad(y, x, grad) for y in (out, plain)))
