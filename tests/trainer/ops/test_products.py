"""The compiled products with U and with sparse matrices, against NumPy and SciPy."""

import os
import subprocess
import sys

import numpy as np
import pytest
import scipy.sparse as sp
import torch
from hypothesis import given
from hypothesis import strategies as st

from eigen_trainer.ops.filters.polynomial import CHEBYSHEV, POWERS, PolynomialTerm, polynomial
from eigen_trainer.ops.kernels import series, tall
from eigen_trainer.ops.placement import Placement
from eigen_trainer.ops.sparse import Sparse

seeds = st.integers(0, 2**32 - 1)


@given(seeds, st.integers(1, 400), st.integers(1, 300), st.sampled_from([3, 7, 13]), st.integers(1, 4))
def test_tall_products_use_just_the_rows_and_columns_asked_for(seed, nodes, columns, classes, count):
    rng = np.random.default_rng(seed)
    # NaN around U shows any read outside it.
    padded = np.full((nodes + 2, columns + 40), np.nan, np.float32)
    u = padded[1:-1, 20:-20]
    u[:] = rng.normal(size=u.shape)
    down, across = rng.integers(1, nodes + 1), rng.integers(1, columns + 1)
    corners = [(r, c) for r in range(0, nodes, max(down, 50)) for c in range(0, columns, max(across, 30))]
    tiles = [tall.Tile(r, c, u[r : r + max(down, 50), c : c + max(across, 30)]) for r, c in corners]
    masks, reach = rng.random((count, nodes)) < rng.random(), rng.integers(0, columns + 1, count)
    widths = np.array([np.clip(reach - tile.column, 0, tile.data.shape[1]) for tile in tiles])
    own = u * masks[:, :, None] * (np.arange(columns) < reach[:, None, None])
    z, w = (
        rng.normal(size=shape).astype("f4") for shape in [(count, nodes, classes), (count, classes, columns)]
    )

    rows = tall.RowLists.of(masks)
    projected = tall.project(tiles, widths, rows, torch.from_numpy(z), columns)
    np.testing.assert_allclose(projected, z.mT @ own, atol=2e-4)
    np.testing.assert_allclose(tall.expand(tiles, widths, rows, torch.from_numpy(w)), own @ w.mT, atol=2e-4)


@given(seeds, st.integers(1, 90), st.integers(1, 90), st.integers(1, 140), st.sampled_from([0, 0.02, 0.3]))
def test_sparse_product_and_its_gradients(seed, rows, columns, width, density):
    rng = np.random.default_rng(seed)
    matrix = sp.random_array((rows, columns), density=density, format="csr", dtype=np.float32, rng=rng)
    dense, bias, grad = (
        torch.from_numpy(rng.normal(size=shape).astype("f4")).requires_grad_()
        for shape in [(columns, width), width, (rows, width)]
    )
    ours = Sparse.of(matrix, Placement.named("cpu")).times(dense, bias)
    plain = torch.from_numpy(matrix.toarray()) @ dense + bias
    torch.testing.assert_close(ours, plain)
    torch.testing.assert_close(*(torch.autograd.grad(out, (dense, bias), grad) for out in (ours, plain)))


@given(
    seeds,
    st.integers(1, 60),
    st.integers(1, 20),
    st.lists(st.integers(0, 5), min_size=1, max_size=6),
    st.booleans(),
    st.sampled_from([POWERS, CHEBYSHEV]),
)
def test_polynomials_and_their_gradients(seed, nodes, classes, orders, large, basis):
    half = sp.random_array((nodes, nodes), density=0.1, format="csr", dtype=np.float32, rng=seed) * 0.25
    a = torch.from_numpy((half + half.T).toarray()).float()
    torch.manual_seed(seed)
    inputs = [
        (torch.randn(nodes, classes, requires_grad=True), torch.randn(order + 1, requires_grad=True))
        for order in orders
    ]
    operator = Sparse.of(sp.csr_array(a.numpy()), Placement.named("cpu"), symmetric=True)
    learners, grad = (len(orders) + 1) // 2, torch.randn(len(orders), nodes, classes)
    values, u = torch.linalg.eigh(a.double())
    term = torch.pow if basis == POWERS else torch.special.chebyshev_polynomial_u
    terms = [(u * term(values, j) @ u.T).float() for j in range(max(orders) + 1)]
    plain = torch.stack([sum(g * terms[j] @ z for j, g in enumerate(gamma)) for z, gamma in inputs])
    leaves = [leaf for pair in inputs[:learners] for leaf in pair]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(series, "SMALL_NODES", 0 if large else nodes)
        ours = polynomial([PolynomialTerm(*pair, operator, basis) for pair in inputs], learners)
        results = [[out, *torch.autograd.grad(out, leaves, grad)] for out in (ours, plain)]
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-4)


def test_kernels_on_a_processor_with_narrow_vectors():
    script = """
import torch
from eigen_storage.system import simd
from eigen_trainer.ops.kernels import tall
u, z, w = torch.randn(70, 45), torch.randn(1, 70, 5), torch.randn(1, 5, 45)
rows = tall.RowLists.of(torch.ones(1, 70).bool().numpy())
plan = [tall.Tile(0, 0, u.numpy())], torch.tensor([[45]]).numpy(), rows
torch.testing.assert_close(tall.project(*plan, z, 45), z.mT @ u, atol=1e-4, rtol=0)
torch.testing.assert_close(tall.expand(*plan, w), u @ w.mT, atol=1e-4, rtol=0)
print(simd.LANES)
"""
    environment = os.environ | {"NUMBA_CPU_NAME": "generic"}
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)
    assert done.stdout == "4\n", done.stderr
