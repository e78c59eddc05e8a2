"""The compiled kernels against their torch forms, and dropout against what it should be."""

import numpy as np
import pytest
import scipy.sparse as sp
import torch
from hypothesis import given
from hypothesis import strategies as st

from eigen_trainer.ops.dropout import Dropout, dropouts
from eigen_trainer.ops.kernels.blocks import BLOCK
from eigen_trainer.ops.layers import MLP, Linear
from eigen_trainer.ops.placement import Placement
from eigen_trainer.ops.sparse import Sparse
from eigen_trainer.ops.stacking import stacked

seeds = st.integers(0, 2**32 - 1)


def seeded(module, seed):
    torch.manual_seed(seed)
    for each in dropouts(module).values():
        each.seed()
    return module


def on_both_paths(compute):
    with pytest.MonkeyPatch.context() as patch:
        compiled = compute()
        patch.setenv("EIGEN_KERNELS", "torch")
        return compiled, compute()


@given(
    seeds,
    st.integers(1, 200),
    st.integers(1, 40),
    st.lists(st.tuples(st.integers(1, 140), st.sampled_from([0, 0.4])), min_size=1, max_size=3),
    st.integers(1, 40),
    st.sampled_from(["sparse", "shared", "own"]),
    st.sampled_from(["mlp", "linear", "head", "activated"]),
    st.booleans(),
)
def test_the_fused_layers_are_the_plain_ones(seed, nodes, inputs, fits, classes, features, kind, training):
    matrix = sp.random_array((nodes, inputs), density=0.7, format="csr", dtype=np.float32, rng=seed)

    def member(hidden, rate):
        if kind == "mlp":
            return MLP(inputs, hidden, classes, rate)
        layer = Linear(inputs, classes, rate, relu=kind == "head")
        layer.after = Dropout(rate)
        return layer

    def compute():
        torch.manual_seed(seed)
        layers = stacked([seeded(member(*fit), seed + fit[0]) for fit in fits]).train(training)
        x, learned = Sparse.of(matrix, Placement.named("cpu")), list(layers.parameters())
        if features == "shared":
            x = torch.randn(nodes, inputs)
        elif features == "own":
            learned.append(x := torch.randn(len(fits), nodes, inputs, requires_grad=True))
        out = layers.activated(x, layers.after) if kind == "activated" else layers(x)
        return [out, *torch.autograd.grad(out, learned, torch.randn(out.shape))]

    torch.testing.assert_close(*on_both_paths(compute), atol=1e-4, rtol=1e-5)


@given(seeds, st.integers(1, 3), st.integers(1, 140), st.booleans())
def test_a_stacks_sparse_product_is_each_fits_own(seed, fits, width, shared):
    matrix = sp.random_array((17, 11), density=0.3, format="csr", dtype=np.float32, rng=seed)
    torch.manual_seed(seed)
    factors = torch.ones(fits, 1) if shared else torch.randn(fits, 1)
    dense, bias = (
        torch.randn(fits, 11, width, requires_grad=True),
        torch.randn(fits, width, requires_grad=True),
    )
    grad, x = torch.randn(fits, 17, width), Sparse.of(matrix, Placement.named("cpu"))
    x = x if shared else x.with_values(factors * x.values)

    def with_gradients(out):
        return [out, *torch.autograd.grad(out, (dense, bias), grad)]

    plain = with_gradients(factors[..., None] * torch.from_numpy(matrix.toarray()) @ dense + bias[:, None])
    torch.testing.assert_close(on_both_paths(lambda: with_gradients(x.times(dense, bias))), (plain, plain))


@given(seeds, st.integers(1, 120), st.sampled_from([0, 0.1]))
def test_a_factored_matrix_is_the_same_one_and_smaller_where_rows_are_alike(seed, nodes, weighted):
    rng = np.random.default_rng(seed)
    cliques = np.sort(rng.integers(3, size=nodes))
    links = (cliques[:, None] == cliques) | (rng.random((nodes, nodes)) < 0.01)
    roots = links.sum(1) ** -0.5
    matrix = (links * np.outer(roots, roots) * (1 + (rng.random(links.shape) < weighted))).astype(np.float32)
    indptr, indices, values, sums = Sparse.of(sp.csr_array(matrix), Placement.named("cpu")).factored
    whole = sp.csr_array((values, indices, indptr), (sums[-1], sums[-1])).toarray()
    np.testing.assert_allclose(
        whole[:nodes] @ np.vstack([np.eye(nodes), whole[nodes:, :nodes]]), matrix, 1e-6
    )
    users, common = np.nonzero(whole[:, nodes:])
    assert (np.searchsorted(sums, nodes + common, "right") - 1 == users // BLOCK).all()
    assert weighted or nodes < 60 or len(values) < links.sum() / 2


@pytest.mark.parametrize("rate", [0.1, 0.5, 0.9])
@pytest.mark.parametrize("shape", [(4000, 64), (1, 256_000)])
def test_dropout_is_unbiased_and_uncorrelated(rate, shape):
    stack = stacked([seeded(Dropout(rate), seed) for seed in range(2)])
    masks = torch.cat([stack(torch.ones(shape)) for _ in range(4)]).flatten(1)
    torch.testing.assert_close(masks.unique(), torch.tensor([0, 1 / (1 - rate)]))
    kept, *others = (masks > 0).double()
    noise = 4 / len(kept) ** 0.5
    assert abs(kept.mean() - (1 - rate)) < noise
    for other in (*others, *(kept.roll(lag) for lag in (1, 2, 16, 64, 65))):
        assert abs(np.corrcoef(kept, other)[0, 1]) < noise


def test_over_the_epochs_each_entry_is_dropped_as_often_and_by_itself():
    dropout, epochs = seeded(Dropout(0.3), 0), 2000
    kept = torch.stack([dropout(torch.ones(8, 8)).view(-1) > 0 for _ in range(epochs)]).double()
    assert (kept.mean(0) - 0.7).abs().max() < 4 * (0.21 / epochs) ** 0.5
    assert (kept.T.corrcoef() - torch.eye(64)).abs().max() < 4.5 / epochs**0.5


@pytest.mark.parametrize("relu", [False, True])
def test_dropout_uses_one_mask_in_both_directions_and_on_both_paths(relu):
    torch.manual_seed(0)
    x, grad = torch.randn(150, 37, requires_grad=True), torch.randn(37, 150).T
    out, other = on_both_paths(lambda: seeded(Dropout(0.3), 0)(x, relu))
    plain = (x.relu() if relu else x) * (out != 0) / 0.7
    assert (out != 0).double().mean() == pytest.approx(0.35 if relu else 0.7, abs=0.04)
    torch.testing.assert_close((out, other), (plain, plain))
    torch.testing.assert_close(*(torch.autograd.grad(y, x, grad) for y in (out, plain)))
