"""ClenshawGCN: its series, its fused kernels, and the traps in its training."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse as sp
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from eigen_trainer.data.problem import Problem
from eigen_trainer.fitting.fit import Fit, FitSpec
from eigen_trainer.fitting.loop import train
from eigen_trainer.models import clenshaw
from eigen_trainer.models.clenshaw import ClenshawSettings
from eigen_trainer.ops.filters.clenshaw import ClenshawLayers
from eigen_trainer.ops.filters.polynomial import CHEBYSHEV, POWERS
from eigen_trainer.ops.placement import Placement
from eigen_trainer.ops.sparse import Sparse
from eigen_trainer.ops.stacking import stacked
from tests.trainer.equations import chebyshev_series, expected_logits, gcn_operator, shaken

CPU = Placement.named("cpu")
both_paths = pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=["kernels", "torch"])


@both_paths
def test_without_activations_and_weights_it_is_a_chebyshev_series_of_the_second_kind(store, dtype):
    layers = shaken(ClenshawLayers(5, 9, 1.0, 0.0, activation=False)).to(dtype).requires_grad_(False)
    layers.weight.copy_(torch.eye(5))
    layers.bias.zero_()
    start = torch.randn(store.graph.nodes, 5, dtype=dtype, generator=torch.Generator().manual_seed(0))
    operator = Problem(store, replace(CPU, dtype=dtype), 0).operator("gcn")
    expected = chebyshev_series(gcn_operator(store.graph), layers.alpha.numpy()) @ start.numpy()
    np.testing.assert_allclose(layers(start, operator), expected, atol=1e-5)


@settings(max_examples=25)
@given(
    st.integers(0, 2**32 - 1),
    st.integers(1, 150),
    st.integers(1, 80),
    st.integers(1, 5),
    st.lists(st.sampled_from([0, 0.4]), min_size=1, max_size=4),
    st.sampled_from([CHEBYSHEV, POWERS]),
    st.booleans(),
)
def test_the_fused_layers_are_the_plain_ones(seed, nodes, size, order, rates, basis, untrained):
    links = sp.random_array((nodes, nodes), density=0.05, rng=seed).toarray() + np.eye(nodes)
    links[: nodes // 2, : nodes // 3] = 1  # rows with sums in common
    links = links + links.T > 0
    roots = links.sum(1) ** -0.5
    operator = Sparse.of(sp.csr_array(0.3 * links * np.outer(roots, roots)), CPU, symmetric=True)
    torch.manual_seed(seed)
    members = [ClenshawLayers(size, order, 1.0, rate, True, basis) for rate in rates]
    layers, shape = stacked(members if untrained else list(map(shaken, members))), (len(rates), nodes, size)
    start, grad, results = torch.randn(shape, requires_grad=True), torch.randn(shape), []
    for function in (layers, layers.plainly):
        torch.manual_seed(seed)
        layers.dropout.seed()
        out = function(start, operator)
        results.append([out, *torch.autograd.grad(out, [start, *layers.parameters()], grad)])
    torch.testing.assert_close(*results, atol=2e-4, rtol=1e-4)
    torch.manual_seed(seed)
    layers.dropout.seed()
    with torch.no_grad():
        assert layers(start, operator).equal(results[0][0])


@both_paths
@pytest.mark.parametrize("name", ["clenshaw", "horner"])
def test_every_alpha_moves_in_the_first_step(store, name, dtype):
    problem = Problem(store, replace(CPU, dtype=dtype), 0)
    fit = Fit(problem, FitSpec(name, ClenshawSettings(alpha_decay=0), 0, 0))
    start = fit.model.layers.alpha.detach().clone()
    assert start.tolist() == [0] * 8 + [1]
    next(train(problem, [fit]))
    assert (fit.model.layers.alpha != start).all()


def test_the_node_order_for_crowded_graphs_changes_nothing(store, monkeypatch):
    monkeypatch.setattr(clenshaw, "CROWDED", 0)
    problem = Problem(store, CPU, 0)
    model = shaken(FitSpec("clenshaw", ClenshawSettings(), 0, 0).build(problem)).eval()
    expected = expected_logits("clenshaw", store.graph, model.settings, model.state_dict())
    np.testing.assert_allclose(model(model.features).detach(), expected, atol=1e-4)


def test_the_defaults_are_the_posters_protocol_and_each_group_has_its_own_rates(store):
    s = ClenshawSettings()
    assert (s.epochs, s.patience, s.select, s.lr_decay, s.hidden, s.normalize) == (
        2000,
        300,
        "loss",
        1,
        64,
        "rows",
    )
    s = ClenshawSettings(
        lr=1, weight_decay=2, layer_lr=3, layer_decay=4, alpha_lr=5, alpha_decay=6, momentum=0.7
    )
    model = FitSpec("clenshaw", s, 0, 0).build(Problem(store, CPU, 0))
    names = {id(weight): name for name, weight in model.named_parameters()}
    groups = {" ".join(names[id(p)] for p in group.parameters): group[1:] for group in model.groups()}
    assert groups == {
        "first.weight first.bias head.weight head.bias": (1, 2, None),
        "layers.weight layers.bias": (3, 4, None),
        "layers.alpha": (5, 6, 0.7),
    }
