"""PP-GNN is equation 9, and a function of the graph alone."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from eigen_service import eigenpairs
from eigen_storage.datasets import load_dataset
from eigen_trainer.config import migration
from eigen_trainer.config.configuration import Config
from eigen_trainer.data.bands import bands
from eigen_trainer.data.problem import Problem
from eigen_trainer.data.stores import as_store
from eigen_trainer.fitting.fit import Fit, FitSpec
from eigen_trainer.fitting.loop import train
from eigen_trainer.fitting.planning import complete
from eigen_trainer.models.base import logits
from eigen_trainer.models.ppgnn import PPGNNSettings
from eigen_trainer.ops.dropout import dropouts
from eigen_trainer.ops.filters.basis import WantedRows
from eigen_trainer.ops.placement import Placement
from eigen_trainer.ops.stacking import stacked
from tests.trainer.equations import knot_penalty
from tests.trainer.oracles import communities, dense_spectrum, dense_store, equation_9, renumbered

CPU = Placement.named("cpu")
# 85 nodes. Eigenvalue 1 comes 6 times; 1/2 fills places 15 to 23 or so; 0 comes 10 times, near the middle.
REPEATS = communities(60, triangles=5, leaves=10)


def spec(**settings):
    return FitSpec("ppgnn", PPGNNSettings(**{"hidden": 8, "init": "random"} | settings), split=0, seed=0)


def evaluate(problem, model):
    with torch.no_grad():
        return logits(problem, [model.eval()(model.features)])[0].cpu().numpy()


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    return dense_store(tmp_path_factory.mktemp("whole") / "eig.zarr", REPEATS, 1024)


@pytest.mark.parametrize("k", [1, 4, 6, 17, 30, 42, 43, 1024])
def test_output_is_equation_9(whole, placement, k):
    problem = Problem(whole, placement, k)
    model = spec(k=k, bins=3, degree=3, order=4, eta_gpr=0.3, eta_high=0.4).build(problem)
    expected = equation_9(REPEATS, model.settings, model.state_dict())
    np.testing.assert_allclose(evaluate(problem, model), expected, atol=2e-6)


@pytest.mark.parametrize(
    ("graph", "dtype"),
    [
        pytest.param(communities(dense=True), np.float32, id="dense features"),
        pytest.param(communities(), np.float64, id="float64 store"),
        pytest.param(communities(700, classes=7), np.float32, id="several tiles"),
        pytest.param(communities(1), np.float32, id="one node"),
        pytest.param(communities(2, triangles=20), np.float32, id="ends meet in an eigenspace"),
    ],
)
def test_output_is_equation_9_on_other_stores(tmp_path, graph, dtype, placement):
    problem = Problem(dense_store(tmp_path / "eig.zarr", graph, 300, dtype=dtype), placement, 300)
    model = spec(k=290).build(problem)
    expected = equation_9(graph, model.settings, model.state_dict())
    np.testing.assert_allclose(evaluate(problem, model), expected, atol=2e-6)


@pytest.mark.parametrize("budget", [None, 0])
def test_gradients_pass_gradcheck(tmp_path, budget):
    store = dense_store(tmp_path / "eig.zarr", communities(14, features=6), 4)
    problem = Problem(store, replace(CPU, dtype=torch.float64, budget=budget), 4)
    model = spec(hidden=3, bins=2, degree=2, order=3, gpr_dropout=0.3).build(problem)
    names, weights = zip(*model.named_parameters(), strict=True)

    def forward(*weights):
        for each in dropouts(model).values():  # the same masks in every call
            each.key.fill_(12345)
        output = torch.func.functional_call(model, dict(zip(names, weights, strict=True)), model.features)
        return logits(problem, [output])

    assert torch.autograd.gradcheck(forward, weights)


def test_kernels_give_the_gradients_that_gradcheck_passed(store):
    rows = WantedRows(store.graph.splits.train[[0, 1, 2]])
    gradients = []
    for dtype in (torch.float32, torch.float64):
        problem = Problem(store, replace(CPU, dtype=dtype), 24)
        models = [spec(k=k, order=order).build(problem) for k, order in ((24, 6), (9, 2), (17, 6))]
        learners, other = stacked(models[:2]), models[2].requires_grad_(False)
        z = logits(problem, [model(model.features) for model in (learners, other)], rows)
        z[torch.from_numpy(rows.masks)][: rows.masks[:2].sum()].sin().sum().backward()
        gradients.append([p.grad.double() for p in learners.parameters()])
    torch.testing.assert_close(*gradients, atol=2e-5, rtol=1e-5)


def trained_logits(store, k):
    problem = Problem(store, CPU, k)
    fit = Fit(problem, spec(k=k, dropout=0, epochs=10))
    for _ in train(problem, [fit]):
        pass
    return evaluate(problem, fit.model)


@pytest.mark.parametrize("k", [4, 17, 30, 1024])
def test_training_ignores_signs_bases_node_order_and_the_store_size(tmp_path, whole, k):
    order = np.random.default_rng(0).permutation(REPEATS.nodes)
    expected = trained_logits(whole, k)
    turned = trained_logits(dense_store(tmp_path / "turned", REPEATS, k, scramble=1), k)
    moved = trained_logits(dense_store(tmp_path / "moved", renumbered(REPEATS, order), k, scramble=2), k)
    np.testing.assert_allclose(turned, expected, atol=1e-4)
    np.testing.assert_allclose(moved, expected[order], atol=1e-4)


@given(st.integers(0, 99), st.integers(1, 30), st.integers(0, 8), st.integers(1, 40), st.integers(1, 6))
def test_no_cut_or_bin_edge_splits_an_eigenspace(seed, nodes, triangles, k, bins):
    graph = communities(nodes, seed=seed, triangles=triangles, leaves=seed % 7)
    spectrum = dense_spectrum(graph, 1024)
    values = np.r_[spectrum.top.values, spectrum.bottom.values]
    owner = np.full(graph.nodes, -1)
    for side, band in enumerate(bands(spectrum, k, len(spectrum.top.values))):
        assert (owner[band.columns] == -1).all()
        np.testing.assert_allclose(band.values, values[band.columns], atol=1e-9)
        owner[band.columns] = side * bins + band.bins(bins)
    same_space = np.abs(values - values[:, None]) < 1e-9
    assert (owner == owner[:, None])[same_space].all()
    assert (owner >= 0).all() or 2 * k < graph.nodes


def test_an_end_may_be_empty_and_bins_are_even(whole, store):
    top, bottom = Problem(whole, CPU, 4).bands(4)
    assert (len(top), len(bottom)) == (0, 4)
    assert np.bincount(Problem(store, CPU, 24).bands(24)[0].bins(4)).tolist() == [6, 6, 6, 6]


def test_citeseer_has_no_top_end_at_k_256(real_data):
    """Its 438 components repeat the eigenvalue 1 past the cut."""
    graph = load_dataset("citeseer", real_data / "pyg")
    problem = Problem(as_store(graph, eigenpairs(graph, 512, solver="dense", cache=False)), CPU, 512)
    assert len(problem.bands(256)[0]) == 0
    assert problem.bands(512)[0].gaps[1] == 438
    fit = Fit(problem, FitSpec("ppgnn", PPGNNSettings(k=256, epochs=30), split=0, seed=0))
    for _ in train(problem, [fit]):
        pass
    assert fit.best.val_score > 0.7


@pytest.mark.parametrize("k", [4, 17, 1024])
def test_the_knot_penalty_is_equation_7(whole, k):
    model = spec(k=k, bins=5, knot_penalty=0.3).build(Problem(whole, CPU, k))
    expected = knot_penalty(REPEATS, model.settings, model.state_dict())
    assert model.penalty().item() == pytest.approx(0.3 * expected, rel=1e-5)


def test_the_knot_penalty_closes_the_steps_between_bins(store):
    problem = Problem(store, CPU, 24)
    free, tied = fits = [Fit(problem, spec(epochs=40, knot_penalty=weight)) for weight in (0, 10)]
    for _ in train(problem, fits):
        pass
    assert free.model.penalty() is None
    assert tied.model.pieces.roughness() < 0.1 * free.model.pieces.roughness()


def test_the_response_names_its_parts_and_its_bins(store):
    model = spec(bins=3).build(Problem(store, CPU, 24))
    top, bottom = store.spectrum.top.values, store.spectrum.bottom.values
    response = model.response(np.array([(top[-1] + bottom[-1]) / 2, top[0]]))
    assert list(response.parts) == ["bins", "GPR"]
    assert (response.parts["bins"] != 0).tolist() == [False, True]
    assert np.histogram(np.r_[top, bottom], response.edges)[0].tolist() == [8, 8, 8, 0, 8, 8, 8]


def test_what_earlier_releases_wrote_still_means_the_same(store):
    """Run folders and studies are known by these settings, and checkpoints by these weights' order."""
    written = (
        "alpha bins degree dropout epochs eta_gpr eta_high eta_low filter_lr gpr_dropout hidden init k lr "
        "lr_decay lr_decay_every metric order patience select weight_decay"
    )
    settings = complete(store, Config("ppgnn")).settings
    then = {name: settings[name] for name in written.split()}
    assert migration.forward({"settings": then}, migration.VERSION)["settings"] == settings
    assert complete(store, Config("ppgnn", {"knot_penalty": 2})).settings["knot_penalty"] == 2
    model = spec().build(Problem(store, CPU, 24))
    names = {id(weight): name for name, weight in model.named_parameters()}
    stepped = [names[id(p)] for group in model.groups() for p in group.parameters]
    layers = [f"mlp.{layer}.{part}" for layer in ("first", "second") for part in ("weight", "bias")]
    assert stepped == [*layers, "pieces.gamma", "gamma"]
    assert set(model.state_dict()) == set(stepped)
