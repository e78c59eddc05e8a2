"""Predictions on a graph with other nodes or edges. All graphs here are synthetic."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import torch

from eigen_storage.errors import InputError
from eigen_storage.records.graph import Graph
from eigen_storage.records.splits import Splits
from eigen_trainer import fit
from eigen_trainer.data.growth import Grown
from eigen_trainer.data.problem import Problem
from eigen_trainer.data.stores import as_store
from eigen_trainer.ops.placement import Placement
from eigen_trainer.runs.checkpoints import Checkpoint
from eigen_trainer.runs.predict import choose_checkpoint, predict
from tests.trainer.oracles import communities, dense_spectrum, dense_store

CPU = Placement.named("cpu")
WHOLE = communities(150)


def part(nodes, ids=True):
    """Those nodes of the whole graph, in that order."""
    masks = (mask[:, nodes] for mask in (WHOLE.splits.train, WHOLE.splits.val, WHOLE.splits.test))
    return Graph(
        WHOLE.adjacency[nodes][:, nodes].sorted_indices(),
        ids=np.array([f"n{node}" for node in nodes], object) if ids else None,
        features=WHOLE.features[nodes],
        labels=WHOLE.labels[nodes],
        splits=Splits(*masks),
    )


def stored(graph, k=30):
    return as_store(graph, dense_spectrum(graph, k))


def trained(folder, graph, model, **settings):
    result = fit(stored(graph, 20), model=model, splits=0, out=folder, **{"epochs": 30} | settings)
    return choose_checkpoint(Path(folder)), result


def probabilities(checkpoint, graph, k=30):
    return predict(checkpoint, stored(graph, k), CPU).to_pandas().set_index("id").filter(like="p_")


@pytest.mark.parametrize("model", ["ppgnn-plus", "linkx", "label-propagation", "mlp"])
def test_the_same_graph_in_another_order_gets_the_same_predictions(tmp_path, model):
    checkpoint, result = trained(tmp_path, part(np.arange(150)), model)
    moved = replace(part(np.random.default_rng(0).permutation(150)), labels=None, splits=None)
    expected = result.predictions.set_index("id").filter(like="p_")
    pd.testing.assert_frame_equal(probabilities(checkpoint, moved).loc[expected.index], expected, atol=1e-3)


@pytest.mark.parametrize("k", [30, 75])
def test_the_filter_is_the_same_function_of_the_eigenvalue(tmp_path, k):
    checkpoint, _ = trained(tmp_path, old := part(np.arange(130)), "ppgnn", epochs=5)
    before = checkpoint.best_model(Problem(stored(old, 20), CPU, 20))
    after = checkpoint.best_model(Grown(stored(WHOLE, k), CPU, 20, 3, checkpoint.landmarks()))
    values, u = np.linalg.eigh(WHOLE.operator("gcn").toarray())
    inside = values.clip(*before.response(values).edges[[0, -1]])
    gains = before.response(values).parts["GPR"] + before.response(inside).parts["bins"]
    signal = after.mlp(after.features).detach().numpy()
    np.testing.assert_allclose(after.predict(), u * gains @ u.T @ signal, atol=2e-3)


@pytest.mark.parametrize("ids", [True, False])
def test_new_nodes_are_classified_and_old_ones_may_go(tmp_path, ids):
    checkpoint, _ = trained(tmp_path, part(np.arange(120), ids), "ppgnn-plus")
    found = probabilities(checkpoint, part(np.arange(10 * ids, 150), ids)).to_numpy().argmax(1)
    assert np.mean(found[-30:] == WHOLE.labels[-30:]) > 0.8


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("then", "now", "k"), [(30, 50, 0), (50, 30, 5)])
def test_a_graph_with_fewer_nodes_than_features_may_grow_or_shrink(tmp_path, then, now, k):
    checkpoint, _ = trained(tmp_path, part(np.arange(then)), "ppgnn-filter-first", epochs=1, k=k)
    np.testing.assert_allclose(probabilities(checkpoint, part(np.arange(now))).sum(axis=1), 1, atol=1e-5)


class Table(torch.nn.Module):
    def __init__(self, in_channels, out_channels, rows):
        super().__init__()
        self.layer = torch.nn.Linear(in_channels, out_channels)
        self.table = torch.nn.Embedding(rows, 1, sparse=True)

    def forward(self, x):
        return self.layer(x) * self.table(torch.arange(len(x)) % self.table.num_embeddings)


def test_a_users_module_carries_over_unless_it_has_a_row_for_each_node(tmp_path):
    old, new = part(np.arange(120)), part(np.arange(10, 130))
    assert len(probabilities(trained(tmp_path / "a", old, Table, epochs=1, rows=1)[0], new)) == 120
    with pytest.raises(InputError, match=r"table\.weight seems to have a row for each node"):
        probabilities(trained(tmp_path / "b", old, Table, epochs=1, rows=120)[0], new)


def test_numbers_that_mean_other_nodes_and_moved_columns_are_refused(tmp_path):
    checkpoint, _ = trained(tmp_path, part(np.arange(120), ids=False), "ppgnn-plus", epochs=1)
    with pytest.raises(InputError, match="knows its nodes by their ids"):
        probabilities(checkpoint, part(np.arange(150)[::-1], ids=False))
    with pytest.raises(InputError, match="in another order"):
        probabilities(checkpoint, replace(WHOLE, features=sp.csr_array(WHOLE.features[:, ::-1])))


def test_a_checkpoint_without_landmarks_needs_its_store(tmp_path, monkeypatch):
    store = dense_store(tmp_path / "old.zarr", part(np.arange(120), ids=False), 20)
    fit(store, splits=0, epochs=3, out=tmp_path / "run")
    expected = probabilities(checkpoint := choose_checkpoint(tmp_path / "run"), WHOLE)
    monkeypatch.setattr(Checkpoint, "landmarks", lambda _: None)
    pd.testing.assert_frame_equal(probabilities(checkpoint, WHOLE), expected)
    shutil.rmtree(store.path)
    with pytest.raises(InputError, match="that store is gone"):
        probabilities(checkpoint, WHOLE)
