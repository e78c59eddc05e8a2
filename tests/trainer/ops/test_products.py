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
from torch.nn.utils.rnn import pad_sequence

from eigen_trainer.ops.filters import mapped
from eigen_trainer.ops.filters.basis import StoredBasis, WantedRows
from eigen_trainer.ops.filters.polynomial import CHEBYSHEV, POWERS, PolynomialTerm, polynomial
from eigen_trainer.ops.kernels import series, tall
from eigen_trainer.ops.kernels.tall import Tile
from eigen_trainer.ops.placement import Placement
from eigen_trainer.ops.sparse import Sparse

seeds = st.integers(0, 2**32 - 1)


def stored(u, top, down=50, across=30):
    """U in tiles, with NaN around it that shows any read outside."""
    nodes, columns = u.shape
    u = np.pad(u, ((1, 1), (20, 20)), constant_values=np.nan)[1:-1, 20:-20]
    tiles = [
        Tile(r, c, u[r : r + down, c : min(c + across, stop)])
        for start, stop in [(0, top), (top, columns)]
        for r in range(0, nodes, down)
        for c in range(start, stop, across)
    ]
    return StoredBasis(tiles, nodes, top, columns)


def foldable(rng, nodes, columns):
    """Synthetic: rows that repeat, are zero or only look alike, and some sparse columns."""
    u = rng.normal(size=(nodes, columns)).astype("f4")[rng.integers(0, nodes, nodes)]
    u[rng.random(nodes) < 0.1] = 0
    u[-1] = u[0, ::-1]
    sparse = rng.random(columns) < rng.choice([0, 0.3, 1])
    u[:, sparse] = rng.normal(size=(nodes, sparse.sum())) * (rng.random((nodes, sparse.sum())) < 0.02)
    return u


@given(
    seeds,
    st.integers(1, 600),
    st.integers(1, 300),
    st.sampled_from([2, 7, 13]),
    st.integers(1, 4),
    st.booleans(),
    st.booleans(),
)
def test_products_with_u_are_right_and_the_same_in_any_batch(
    seed, nodes, columns, classes, count, large, alike
):
    rng = np.random.default_rng(seed)
    u, top = foldable(rng, nodes, columns), int(rng.integers(1, columns + 1))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(mapped, "SMALL_ENTRIES", 0 if large else u.size)
        patch.setattr(mapped, "WIDEST", 100)
        patch.setattr(mapped, "FOLD_COLUMNS", rng.choice([0, 0, 0, columns]))
        basis = mapped.Mapped(stored(u, top, int(rng.integers(50, 700)), int(rng.integers(30, 300))))
    masks = rng.random((count, nodes)) < (1 if alike else rng.random())
    reach = [(int(rng.integers(top + 1)), int(rng.integers(columns - top + 1))) for _ in masks]
    reach = reach[:1] * count if alike else reach
    used = np.array([np.r_[np.arange(top) < a, np.arange(columns - top) < b] for a, b in reach])[:, None]
    z = rng.normal(size=(count, nodes, classes)).astype("f4") * masks[:, :, None]
    w = rng.normal(size=(count, classes, columns)).astype("f4") * used

    def products(part):
        rows = None if alike else WantedRows(masks[part])
        projected = basis.project(torch.from_numpy(z[part]), rows, reach[part]).numpy()
        expanded = basis.expand(torch.from_numpy(w[part]), rows, reach[part]).numpy()
        return projected * used[part], expanded * masks[part, :, None]

    plain = z.mT @ u.astype("f8") * used, u.astype("f8") @ w.mT * masks[:, :, None]
    for together, alone, expected in zip(products(np.s_[:]), products(np.s_[-1:]), plain, strict=True):
        np.testing.assert_allclose(together, expected, atol=2e-4)
        np.testing.assert_array_equal(together[-1:], alone)


def test_tall_products_read_just_the_rows_and_columns_asked_for():
    rng = np.random.default_rng(0)
    u, z, w = (rng.normal(size=shape).astype("f4") for shape in [(300, 90), (300, 1, 2), (1, 2, 90)])
    wanted = rng.random((300, 1)) < 0.5
    own = wanted & (np.arange(90) < 45)
    layout = stored(np.where(own, u, np.nan), 90)
    plan = layout.tiles, layout.widths([(45, 0)]), tall.RowLists.of(wanted.T, np.arange(300))
    np.testing.assert_allclose(
        tall.project(*plan, torch.from_numpy(z), 90)[0], z[:, 0].T @ (u * own), atol=1e-4
    )
    np.testing.assert_allclose(
        tall.expand(*plan, torch.from_numpy(w), 300)[:, 0], u * own @ w[0].T, atol=1e-4
    )


def test_only_a_small_u_is_copied_and_only_its_core(monkeypatch):
    u = np.random.default_rng(0).normal(size=(40, 12)).astype("f4").repeat(2, axis=0)
    u[:10], u[:, 5] = 0, np.eye(80)[20] - np.eye(80)[21]
    layout = stored(u, 8)
    assert mapped.Mapped(layout).core is layout  # too small to gain
    monkeypatch.setattr(mapped, "FOLD_COLUMNS", 0)
    core = mapped.Mapped(layout).core
    assert (core.nodes, core.top, core.columns) == (35, 7, 11)
    monkeypatch.setattr(mapped, "SMALL_ENTRIES", u.size - 1)
    assert mapped.Mapped(layout).core is layout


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
        for name, value in (
            {"SMALL_NODES": 0, "CACHED_NODES": 0, "WINDOW": 16, "HUB": 12}.items() if large else ()
        ):
            patch.setattr(series, name, value)
        signals = torch.stack([z for z, _ in inputs]).tensor_split([learners])
        gammas = pad_sequence([gamma for _, gamma in inputs], batch_first=True).tensor_split([learners])
        ours = polynomial(
            [PolynomialTerm(*pair, operator, basis) for pair in zip(signals, gammas, strict=True)]
        )
        results = [[out, *torch.autograd.grad(out, leaves, grad)] for out in (ours, plain)]
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("probing", [False, True])
def test_a_series_is_the_same_in_any_batch(probing):
    half = sp.random_array((101, 101), density=0.05, format="csr", dtype=np.float32, rng=0)
    matrix = Sparse.of(half + half.T, Placement.named("cpu"), symmetric=True).parts
    torch.manual_seed(0)
    gamma, (z, probes) = torch.randn(5, 7), torch.randn(2, 7, 101, 6)
    (out, dots), (own_out, own_dots) = (
        series.series(matrix, CHEBYSHEV, gamma[:, part], z[part], probes[part] if probing else None)
        for part in (np.s_[:], np.s_[5:6])
    )
    assert torch.equal(out[5:6], own_out)
    assert torch.equal(dots[:, 5:6], own_dots)


def test_kernels_on_a_processor_with_narrow_vectors():
    script = """
import torch
from eigen_storage.system import simd
from eigen_trainer.ops.kernels import tall
u, z, w = torch.randn(70, 45), torch.randn(70, 1, 5), torch.randn(1, 5, 45)
rows = tall.RowLists.of(torch.ones(1, 70).bool().numpy(), torch.arange(70).numpy())
plan = [tall.Tile(0, 0, u.numpy())], torch.tensor([[45]]).numpy(), rows
torch.testing.assert_close(tall.project(*plan, z, 45), z.permute(1, 2, 0) @ u, atol=1e-4, rtol=0)
torch.testing.assert_close(tall.expand(*plan, w, 70).transpose(0, 1), u @ w.mT, atol=1e-4, rtol=0)
print(simd.LANES)
"""
    environment = os.environ | {"NUMBA_CPU_NAME": "generic"}
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)
    assert done.stdout == "4\n", done.stderr


def test_a_nan_stays_in_its_own_fit_where_the_nodes_fill_no_whole_slice():
    """There are more strips of columns than threads, so a strip takes over another's buffers."""
    operator = Sparse.of(sp.csr_array(np.ones((5, 5))), Placement.named("cpu"), symmetric=True)
    fits = 2 * torch.get_num_threads()
    gamma, z = torch.ones(fits, 3, requires_grad=True), torch.ones(fits, 5, 16)
    z[0] = torch.nan
    polynomial([PolynomialTerm(z, gamma, operator)]).square().sum().backward()
    assert gamma.grad[1:].isfinite().all()
