"""What `ppgnn-plus` adds to the contract: the vote, label smoothing and the scaling of features."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import torch
from scipy.optimize import minimize
from sklearn.preprocessing import maxabs_scale, normalize
from torch.nn.functional import cross_entropy

from eigen_storage.records.graph import undirected
from eigen_trainer import fit as run
from eigen_trainer.data.problem import Problem
from eigen_trainer.data.scaling import standardised, statistics
from eigen_trainer.fitting.fit import Fit, FitSpec
from eigen_trainer.fitting.loop import train
from eigen_trainer.models.base import logits
from eigen_trainer.models.ppgnn_plus import PlusSettings, PPGNNPlus
from eigen_trainer.models.shares import cross_fitted
from eigen_trainer.ops.placement import Placement
from tests.trainer.oracles import communities, dense_store, renumbered

CPU = Placement.named("cpu")
QUIET = {"dropout": 0.0, "input_dropout": 0.0, "deep_dropout": 0.0}


def trained(store, *settings, placement=CPU):
    problem = Problem(store, placement, 8)
    specs = [FitSpec("ppgnn-plus", PlusSettings(**{"k": 8} | each), 0, 0) for each in settings]
    fits = [Fit(problem, spec) for spec in specs]
    for _ in train(problem, fits):
        pass
    return fits


def votes(model):
    own = logits(model.problem, [model(model.features)])
    return torch.stack([*own, *(each(each.states(model.features)) for each in model.advisers.values())])


@pytest.mark.parametrize(
    ("nodes", "degree", "features", "expected"),
    [
        (2000, 4, 7, (16, 0.3, 0)),
        (2000, 16, 7, (4, 0.3, 0)),
        (200, 4, 7, (4, 0.3, 0)),
        (2000, 4, 100, (4, 0.8, 0.01)),
    ],
)
def test_the_deep_voter_sizes_itself_from_the_data(nodes, degree, features, expected):
    graph = SimpleNamespace(nodes=nodes, edges=nodes * degree // 2, features=np.empty((nodes, features)))
    s = PPGNNPlus.completed(SimpleNamespace(graph=graph), PlusSettings())
    assert (s.layers, s.deep_dropout, s.deep_decay) == expected
    assert PPGNNPlus.completed(SimpleNamespace(graph=graph), PlusSettings(layers=2)).layers == 2


def test_each_voter_learns_from_its_own_loss(store):
    [fit] = trained(store, QUIET | {"epochs": 4, "label_smoothing": 0.3, "consistency": 0.4})
    model, nodes = Fit(fit.problem, fit.spec).model, store.graph.splits.train[0]
    listed = [
        {"params": each.parameters, "lr": each.lr, "weight_decay": each.decay} for each in model.groups()
    ]
    optimizer, y = torch.optim.Adam(listed), torch.tensor(store.graph.labels[nodes])
    for _ in fit.history:
        each = votes(model)
        agreeing = 0.4 * cross_entropy(each[0], (2 * each[0].detach()).softmax(1))
        sum((cross_entropy(z[nodes], y, label_smoothing=0.3) for z in each), agreeing).backward()
        optimizer.step()
        optimizer.zero_grad()
    for own, expected in zip(fit.model.parameters(), model.parameters(), strict=True):
        torch.testing.assert_close(own, expected, atol=1e-3, rtol=0)


@pytest.mark.parametrize("classes", [2, 3, 20])
def test_the_shares_minimise_the_validation_loss_with_its_prior(tmp_path, classes):
    store = dense_store(tmp_path / "eig.zarr", communities(200, classes=classes), 8)
    [fit] = trained(store, {"epochs": 60, "patience": 60, "lr_decay": 0.0, "lr_decay_every": 25})
    nodes = store.graph.splits.val[0]
    z, y = votes(fit.model.eval()).detach().double()[:, nodes], torch.tensor(store.graph.labels[nodes])

    def aim(shares):
        mixed = torch.tensordot(torch.tensor(shares), z, 1)
        return cross_entropy(mixed, y, reduction="sum").item() + np.square(shares - 1 / 5).sum() / 2

    best = minimize(aim, np.ones(5), bounds=[(0.01, None), *[(0, None)] * 4])
    np.testing.assert_allclose(fit.model.shares, best.x, atol=0.02)


def test_held_out_logits_have_the_best_shares_for_the_other_folds():
    torch.manual_seed(0)
    y = torch.randint(3, (1, 60))
    z = torch.randn(1, 3, 3, 60) + torch.nn.functional.one_hot(y).mT
    found = cross_fitted(torch.ones(3), z, y, [True] * 3)
    for fold in (0, 4):
        inside = torch.arange(60) % 5 == fold

        def aim(shares, inside=inside):
            mixed = torch.tensordot(torch.tensor(shares), z[0].double(), 1).T
            return (
                cross_entropy(mixed[~inside], y[0, ~inside], reduction="sum").item()
                + np.square(shares - 1 / 3).sum() / 2
            )

        best = torch.tensor(minimize(aim, np.ones(3)).x).float()
        torch.testing.assert_close(
            found[0][:, inside], torch.tensordot(best, z[0], 1)[:, inside], atol=0.02, rtol=0
        )


def test_the_recorded_score_is_that_of_the_kept_model(store, placement):
    [fit] = trained(store, {"epochs": 12}, placement=placement)
    fit.model.load_state_dict(fit.best_weights)
    nodes = store.graph.splits.val[0]
    z, y = fit.model.eval().predict().cpu()[nodes], torch.tensor(store.graph.labels[nodes])
    assert cross_entropy(z, y).item() == pytest.approx(fit.best.val_loss, abs=1e-5)


def test_fits_with_other_voters_train_side_by_side(store):
    settings = [
        {"epochs": 5} | each
        for each in ({"consistency": 0.5}, {"context": 0}, {"context": 0, "links": 0, "deep": 0, "labels": 0})
    ]
    together = trained(store, *settings)
    assert (together[1].model.shares[1], *together[2].model.shares[1:]) == (0, 0, 0)
    for fit, each in zip(together, settings, strict=True):
        np.testing.assert_allclose(fit.history, trained(store, each)[0].history, atol=2e-5)


def test_validation_labels_reach_only_the_shares_and_test_labels_nothing(store, tmp_path):
    def weights(role):
        graph = store.graph
        labels = np.where(getattr(graph.splits, role)[0], (graph.labels + 1) % 3, graph.labels)
        other = dense_store(tmp_path / role, replace(graph, labels=labels), 24)
        return trained(other, {"epochs": 5})[0].weights

    true = trained(store, {"epochs": 5})[0].weights
    for role, expected in (("val", ["shares"]), ("test", [])):
        assert [name for name, weight in weights(role).items() if not weight.equal(true[name])] == expected


def test_training_does_not_depend_on_the_order_of_the_nodes(store, tmp_path):
    order = np.random.default_rng(0).permutation(store.graph.nodes)
    moved = dense_store(tmp_path / "eig.zarr", renumbered(store.graph, order), 24, scramble=1)
    exact = replace(CPU, dtype=torch.float64)
    [one], [other] = (trained(each, QUIET | {"epochs": 5}, placement=exact) for each in (store, moved))
    np.testing.assert_allclose(other.model.predict(), one.model.predict()[order], atol=1e-3)


def test_the_links_decide_where_only_the_neighbours_names_tell_the_class(tmp_path):
    graph, rng = communities(300), np.random.default_rng(0)
    leaves = np.arange(30, 300)
    hubs = [rng.choice(np.flatnonzero(np.arange(30) % 3 == label)) for label in graph.labels[leaves]]
    noise = rng.standard_normal((300, 1)).astype(np.float32)
    graph = replace(graph, adjacency=undirected(300, leaves, np.array(hubs)), features=noise)
    store = dense_store(tmp_path / "eig.zarr", graph, 2)
    assert run(store, splits=[0], labels=0, deep=0).test_mean > 0.85
    assert run(store, splits=[0], links=0, labels=0, deep=0).test_mean < 0.75


def test_a_vote_that_is_worse_than_chance_keeps_the_filter(store, tmp_path):
    graph = store.graph
    labels = np.where(graph.splits.val[0], (graph.labels + 1) % 3, graph.labels)
    [fit] = trained(dense_store(tmp_path / "eig.zarr", replace(graph, labels=labels), 8), {"epochs": 30})
    assert fit.model.shares.tolist() == pytest.approx([0.01, 0, 0, 0, 0])


def test_subnormal_edge_weights_give_what_others_do(store, tmp_path):
    """To the advisers that read neither Ã nor U, in which self-loops keep their weight of 1."""
    tiny = dense_store(
        tmp_path / "eig.zarr", replace(store.graph, adjacency=store.graph.adjacency * 1e-310), 8
    )
    one, other = (trained(each, {"epochs": 3, "deep": 0, "k": 0})[0].model.advisers for each in (store, tiny))
    torch.testing.assert_close(one.state_dict(), other.state_dict(), atol=1e-4, rtol=0)


def test_other_features_are_scaled_as_those_in_training_and_must_be_the_same_columns(trainer, tmp_path):
    graph = replace(communities(dense=True, features=3), feature_names=("a", "b", "c"))
    then = run(dense_store(tmp_path / "then", graph, 8), splits=[0], epochs=20, out="run").probabilities[0]
    moved = graph.features.copy()
    moved[0, (graph.labels[0] + 1) % 3] += 50
    dense_store(tmp_path / "now", replace(graph, features=moved, feature_names=("A", "B", "C")), 8)
    trainer("predict", "run", "--store", tmp_path / "now")
    changes = abs(pd.read_csv("predictions.csv").iloc[:, 2:].to_numpy() - then).max(1)
    assert np.median(changes) < 0.02 < changes[0]
    dense_store(tmp_path / "swapped", replace(graph, feature_names=("a", "c", "b")), 8)
    refusal = trainer("predict", "run", "--store", tmp_path / "swapped", "--overwrite", fails=True)
    assert "'b' as feature 2" in refusal


def normalized(x):
    return sp.csr_array(standardised(x, *statistics(x))).toarray()


def test_a_measurement_among_words_is_centred():
    x = np.c_[np.eye(120), np.linspace(-1, 1, 120)].astype(np.float32)
    years = x + np.float32(2000) * (np.arange(121) == 120)
    np.testing.assert_allclose(normalized(sp.csr_array(years)), normalized(x), atol=1e-3)


@pytest.mark.parametrize("kind", [np.asarray, sp.csr_array])
@pytest.mark.parametrize(("columns", "density"), [(1, 1), (8, 0.1), (150, 0.1), (150, 0.9)])
def test_auto_ignores_the_units_of_columns(kind, columns, density):
    rng = np.random.default_rng(0)
    x = sp.random_array((40, columns), density=density, rng=rng, dtype=np.float32).toarray()
    x[:, 1:2], x[:, 2:3] = 0, 0.1
    units = (10.0 ** rng.integers(-30, 30, columns)).astype(np.float32)
    plain, scaled = (normalized(kind(each)) for each in (x, x * units))
    np.testing.assert_allclose(scaled, plain, atol=1e-5)
    if (columns, density) == (150, 0.1):
        np.testing.assert_allclose(plain, normalize(maxabs_scale(x)), atol=1e-6)
    else:
        np.testing.assert_allclose(plain.mean(0), 0, atol=1e-9)
        np.testing.assert_allclose(plain.var(0), (np.ptp(x, axis=0) > 0) / columns, atol=1e-9)
