"""No score may come from the order of the nodes. All graphs here are synthetic."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest

from eigen_service.pipeline.solving import solve
from eigen_service.request import Request
from eigen_storage.readers import as_graph
from eigen_storage.records.splits import stratified
from eigen_trainer import fit
from eigen_trainer.data import features
from eigen_trainer.data.stores import as_store
from tests.trainer.oracles import communities, dense_spectrum

OLD = Path(__file__).parents[1] / "fixtures" / "featureless"
"""Written by release 0.1.0, with the options below: a star whose 150 leaves have their classes in thirds."""
OPTIONS = ("--store", "store", "--model", "mlp", "--device", "cpu", "--splits", 0, "--set", "hidden=8")


def copies(graph, count):
    return nx.disjoint_union_all([graph] * count)


def sorted_by_class(network, alike, classes):
    """The nodes `alike`, which nothing tells apart, have their classes in runs. The others have none."""
    graph = as_graph(network)
    labels = np.full(graph.nodes, -1)
    labels[alike] = np.arange(count := len(labels[alike])) * classes // count
    return replace(graph, labels=labels, splits=stratified(labels))


def with_spectrum(graph, k, operator="gcn"):
    return as_store(graph, solve(graph, Request(k, operator)).spectrum)


SYMMETRIC = {
    "twins": (nx.star_graph(150), slice(1, None)),
    "adjacent twins": (nx.complete_graph(150), slice(None)),
    "equal components": (copies(nx.path_graph(2), 150), slice(0, None, 2)),
    "isolated nodes": (nx.disjoint_union(nx.path_graph(5), nx.empty_graph(150)), slice(5, None)),
    "equal branches": (nx.balanced_tree(12, 2), slice(13, None)),
}


@pytest.mark.parametrize(("k", "operator"), [(40, "gcn"), (200, "gcn"), (200, "sym")])
@pytest.mark.parametrize("name", ["twins", "adjacent twins", "equal components", "isolated nodes"])
def test_classes_that_show_only_in_the_order_score_at_chance(name, k, operator):
    store = with_spectrum(sorted_by_class(*SYMMETRIC[name], 3), k, operator)
    assert fit(store, model="mlp", epochs=25, device="cpu").test_mean < 0.42


@pytest.mark.parametrize("model", ["ppgnn-plus", "ppgnn", "mlp"])
def test_so_they_do_in_a_store_of_the_first_release(model):
    assert fit(OLD / "store", model=model, epochs=25, device="cpu").test_mean < 0.42


@pytest.mark.parametrize("scale", [1, 1000])
@pytest.mark.parametrize("name", ["twins", "adjacent twins", "equal components"])
def test_rounding_errors_do_not_rank_nodes_that_are_alike(name, scale):
    graph = sorted_by_class(*SYMMETRIC[name], 2)
    graph = replace(graph, features=np.full((graph.nodes, 2), scale, np.float32), metric="roc_auc")
    result = fit(with_spectrum(graph, 200), model="ppgnn", splits=[0, 1, 2], epochs=30, device="cpu")
    assert result.val_scores == result.test_scores == [0.5] * 3


@pytest.mark.parametrize("k", [20, 200])
@pytest.mark.parametrize("name", SYMMETRIC)
def test_features_are_the_same_whichever_vectors_the_solver_chose(name, k):
    graph = as_graph(SYMMETRIC[name][0])
    ours, other = with_spectrum(graph, k), as_store(graph, dense_spectrum(graph, k, scramble=1))
    np.testing.assert_allclose(features.node_features(ours), features.node_features(other), atol=2e-3)


def test_a_constant_vector_has_no_noise_for_scaling_to_magnify():
    graph = as_graph(nx.cycle_graph(100))
    spectrum = dense_spectrum(graph, 3)
    spectrum.top.vectors[:, 0] += np.linspace(0, 1e-7, 100)
    assert np.ptp(features.node_features(as_store(graph, spectrum))[:, 0]) == 0


@pytest.mark.parametrize("k", [4, 64])
def test_components_are_learned_also_where_the_cut_splits_their_eigenspace(k):
    labels = np.repeat(np.random.default_rng(0).permutation(30) % 3, 10)
    graph = replace(as_graph(copies(nx.path_graph(10), 30)), labels=labels, splits=stratified(labels, 3))
    assert (
        fit(with_spectrum(graph, k), model="mlp", normalize="none", epochs=60, device="cpu").test_mean > 0.9
    )


def test_values_that_only_round_to_1_keep_their_vectors():
    network = copies(nx.complete_graph(5), 3)
    network.add_edges_from([(0, 5), (5, 10)], weight=1e-12)
    graph = as_graph(network)
    x = features.node_features(as_store(graph, dense_spectrum(graph, 3)))
    assert np.linalg.matrix_rank(x, tol=1e-3) == 3


@pytest.mark.parametrize("operator", ["gcn", "sym"])
def test_whole_eigenspaces_become_orthogonal_features(operator):
    graph = replace(communities(triangles=2, leaves=4), features=None)
    x = features.node_features(as_store(graph, dense_spectrum(graph, 100, operator=operator))).astype(float)
    np.testing.assert_allclose(x.T @ x / graph.nodes, np.eye(graph.nodes), atol=1e-5)
    turned = x.T @ graph.operator(operator) @ x / graph.nodes
    np.testing.assert_allclose(turned, np.diag(turned.diagonal()), atol=1e-5)


def test_the_random_bases_never_change_since_checkpoints_rest_on_them():
    graph = as_graph(nx.star_graph(3))
    x = features.node_features(as_store(graph, dense_spectrum(graph, 2)))
    np.testing.assert_allclose(x[1], [0.8944, 1.0691, -1.2344, 0.7303], atol=1e-4)


@pytest.fixture
def old(trainer):
    shutil.copytree(OLD, ".", dirs_exist_ok=True)


@pytest.mark.usefixtures("old")
def test_a_model_of_the_first_release_predicts_what_it_did(trainer):
    assert "order of the nodes" in trainer("predict", "run", "--out", "now.csv").stderr
    pd.testing.assert_frame_equal(pd.read_csv("now.csv"), pd.read_csv("predictions.csv"), atol=1e-6)


@pytest.mark.usefixtures("old")
def test_a_report_on_it_is_whole_and_says_not_to_trust_it(trainer):
    trainer("report", "sweep", "--store", "store")
    assert "Do not trust these scores" in Path("report.html").read_text()
    trainer("run", *OPTIONS, "--epochs", 2, "--out", "new")
    trainer("report", "new", "--out", "new.html")
    assert 'class="notice"' not in Path("new.html").read_text()


@pytest.mark.usefixtures("old")
@pytest.mark.parametrize("finished", [True, False])
@pytest.mark.parametrize(
    "command", [("run", "--epochs", 40), ("sweep", "--epochs", 2, "--trials", 1, "--space", "space.json")]
)
def test_its_scores_are_neither_resumed_nor_read_back(trainer, command, finished):
    folder = Path(command[0])
    if not finished:
        (folder / "result.json").unlink()
    before = {path: path.read_bytes() for path in folder.rglob("*.*") if path.is_file()}
    assert "order of the nodes" in trainer(*command, *OPTIONS, "--out", folder, fails=True)
    assert before == {path: path.read_bytes() for path in folder.rglob("*.*") if path.is_file()}

    default = Path("runs/e-mlp-1") if folder.name == "run" else Path("sweeps", "e-mlp-9f7b036e")
    shutil.copytree(folder, default)
    assert Path(json.loads(trainer(*command, *OPTIONS, "--json").stdout)["out"]) != default
