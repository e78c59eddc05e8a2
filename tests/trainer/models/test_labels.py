"""The label voter: what may reach a prediction, and what may not. All graphs here are synthetic."""

import gc
import weakref
from dataclasses import replace
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch

from eigen_storage.errors import InputError
from eigen_storage.readers import as_graph
from eigen_storage.records.splits import stratified
from eigen_trainer import fit
from eigen_trainer.data.evidence import TRAITS, evidence
from eigen_trainer.data.evidence.kernels import KernelRidge
from eigen_trainer.data.evidence.spectral import BandSums
from eigen_trainer.data.problem import Problem
from eigen_trainer.data.stores import as_store
from eigen_trainer.fitting.fit import FitSpec
from eigen_trainer.models import MODELS
from eigen_trainer.ops.placement import Placement
from eigen_trainer.reports.findings import Findings
from eigen_trainer.runs.trained import Trained
from tests.trainer.equations import shaken
from tests.trainer.oracles import communities, dense_spectrum, dense_store, renumbered

CPU = Placement.named("cpu")
GRAPH = communities(140, triangles=2, leaves=10)
readers = pytest.mark.parametrize("model", ["ppgnn-plus", "ppgnn-labels"])


def stored(graph=GRAPH, k=40, **options):
    return as_store(graph, dense_spectrum(graph, k, **options))


def known(graph):
    return torch.from_numpy(np.where(graph.splits.train[0], graph.labels, -1))


def evidence_on(graph, k, **options):
    y = (known(graph)[:, None] == torch.arange(3)).float()
    return evidence(Problem(stored(graph, max(k, 1), **options), CPU, k), k, y)


@readers
def test_a_nodes_own_label_never_reaches_its_own_logits(model):
    problem = Problem(stored(dtype=np.float64), replace(CPU, dtype=torch.float64), 40)
    spec = FitSpec(model, MODELS[model].settings_type(), 0, 0)

    def predicted(labels):
        network = shaken(spec.build(problem)).eval()
        next(each for name, each in network.named_buffers() if name.endswith("known")).copy_(labels)
        return network.predict()

    labels = known(GRAPH)
    before, training = predicted(labels), torch.nonzero(labels >= 0)[:, 0].tolist()
    for node in (*training[:3], *training[-9:]):  # the last are leaves, and lie in the triangles
        changed = labels.clone()
        changed[node] = (labels[node] + 1) % 3
        moved = (predicted(changed) - before).abs().amax(1)
        assert moved[node] < 1e-9 < 1e-3 < moved.max()


@pytest.mark.parametrize("model", ["ppgnn-plus", "ppgnn-labels", "label-propagation"])
def test_test_labels_change_no_prediction(model):
    wrong = replace(GRAPH, labels=np.where(GRAPH.splits.test[0], (GRAPH.labels + 1) % 3, GRAPH.labels))
    one, other = (fit(stored(graph), model=model, splits=0, epochs=10) for graph in (GRAPH, wrong))
    np.testing.assert_array_equal(one.probabilities, other.probabilities)
    assert one.test_mean > 0.5 > other.test_mean


@pytest.mark.parametrize("k", [2, 17, 40, 200])
def test_signs_rotations_and_node_order_change_no_evidence(k):
    order = np.random.default_rng(0).permutation(GRAPH.nodes)
    moved = evidence_on(renumbered(GRAPH, order), k, scramble=1)
    torch.testing.assert_close(moved, evidence_on(GRAPH, k)[order], atol=1e-3, rtol=0)


def test_k_0_keeps_all_that_reads_no_eigenvector():
    with_pairs, without = evidence_on(GRAPH, 40), evidence_on(GRAPH, 0)
    hops = np.r_[: 5 * 3, 21 * 3 : 22 * 3 + 13]
    assert without[:, hops].equal(with_pairs[:, hops])
    assert without.any(0).nonzero()[:, 0].tolist() == hops.tolist()
    assert with_pairs.any(0).all()
    one, other = (
        FitSpec("ppgnn-plus", MODELS["ppgnn-plus"].settings_type(k=k), 0, 0).build(Problem(stored(), CPU, k))
        for k in (40, 0)
    )
    torch.testing.assert_close(one.state_dict(), other.state_dict(), atol=0, rtol=0)


@pytest.mark.parametrize("model", ["linkx", "ppgnn-labels"])
def test_the_unit_of_the_weights_has_no_say(model):
    heavy = replace(GRAPH, adjacency=GRAPH.adjacency.astype(float) * 1e95)
    one, other = (fit(stored(g), model=model, splits=0, epochs=3, k=0) for g in (GRAPH, heavy))
    np.testing.assert_allclose(one.probabilities, other.probabilities, atol=1e-4)


def test_k_0_is_refused_where_eigenvectors_stand_in_for_features():
    with pytest.raises(InputError, match="eigenvectors in place of"):
        fit(stored(replace(GRAPH, features=None)), model="ppgnn", k=0)


def test_a_large_graph_goes_without_the_bands_sums_and_the_kernels(monkeypatch):
    whole = evidence_on(GRAPH, 40)
    for witness in (BandSums, KernelRidge):
        monkeypatch.setattr(witness, "most_nodes", 100)
    assert evidence_on(GRAPH, 40).equal(whole[:, np.r_[: 5 * 3, 17 * 3 : 19 * 3, -TRAITS:0]])
    assert fit(stored(), model="ppgnn-labels", splits=0, epochs=10).test_mean > 0.5


def test_k_0_opens_no_vectors_and_is_reported_beside_the_run(trainer, tmp_path):
    store = dense_store(tmp_path / "eig.zarr", GRAPH, 8)
    trainer("run", "--store", store.path, "--splits", 0, "--epochs", 3, "--out", "with")
    trainer("report", "with", "--k", "0")
    assert "Without eigenpairs" in (tmp_path / "work" / "report.html").read_text()
    for chunk in store.path.glob("*/vectors/c/*/*"):
        chunk.write_bytes(bytes(chunk.stat().st_size))
    trainer("run", "--store", store.path, "--k", 0, "--splits", 0, "--epochs", 3, "--out", "without")
    trainer("predict", "without")
    with pytest.raises(InputError, match="nothing but its bins"):
        fit(store, model="ppgnn-low", k=0)


def test_eigenpairs_tell_the_class_where_no_label_is_near():
    labels = np.arange(800) // 200
    graph = as_graph(nx.cycle_graph(800))
    roles = np.random.default_rng(0).random((1, 800))
    splits = replace(GRAPH.splits, train=roles < 0.06, val=(roles >= 0.06) & (roles < 0.3), test=roles >= 0.3)
    store = stored(replace(graph, labels=labels, splits=splits), 16)
    assert fit(store, epochs=60).test_mean > 0.8
    assert fit(store, epochs=60, k=0).test_mean < 0.55


def test_without_features_it_is_the_default_and_any_basis_predicts_alike(trainer, tmp_path):
    graph = replace(GRAPH, features=None, splits=stratified(GRAPH.labels, 1))
    store = dense_store(tmp_path / "one", graph, 40)
    said = trainer("run", "--store", store.path, "--epochs", 20, "--set", "links=8", "--out", "run")
    assert "so ppgnn-labels trains, without links" in said.stderr
    dense_store(tmp_path / "other", replace(graph, labels=None, splits=None), 40, scramble=1)
    for name in ("one", "other"):
        trainer("predict", "run", "--store", tmp_path / name, "--out", f"{name}.csv")
    pd.testing.assert_frame_equal(pd.read_csv("one.csv"), pd.read_csv("other.csv"), atol=1e-4)
    assert fit(store, epochs=1, labels=0).model == "ppgnn-plus"


def test_evidence_is_shared_but_kept_neither_for_every_k_nor_in_short_memory(monkeypatch):
    problem, y = Problem(stored(), CPU, 40), (known(GRAPH)[:, None] == torch.arange(3)).float()
    found = [weakref.ref(evidence(problem, k, y)) for k in (10, 20, 30)]
    assert [each() is not None for each in found] == [False, True, True]
    assert evidence(problem, 20, y) is found[1]()
    monkeypatch.setattr(Placement, "free_bytes", lambda _: 6 * found[1]().nbytes)
    other = weakref.ref(evidence(problem, 20, y.flip(0)))
    assert other() is None


def test_a_problem_is_freed_without_a_garbage_collection():
    problem = Problem(stored(), CPU, 40)
    evidence(problem, 40, (known(GRAPH)[:, None] == torch.arange(3)).float())
    gc.disable()
    try:
        watched, problem = weakref.ref(problem), None
        assert watched() is None
    finally:
        gc.enable()


def test_k_0_is_left_out_of_a_report_and_refused_in_a_space_for_a_model_of_bins_alone(trainer, store):
    options = ("--store", store.path, "--model", "ppgnn-low", "--splits", 0, "--epochs", 1)
    trainer("run", *options, "--out", "run")
    findings = Findings(Trained.read(Path("run")), store, CPU)
    assert findings.retrained([0, 4]).ks == [4, 24]
    Path("space.json").write_text('{"k": [0, 4]}')
    assert "nothing but its bins" in trainer("sweep", *options, "--space", "space.json", fails=True)
    assert not Path("sweeps").exists()
