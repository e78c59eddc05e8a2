"""The benchmarks' peers are the same model, or their ratios would mean nothing."""

import numpy as np
import pytest
import torch
from torch.nn.functional import cross_entropy

from benchmarks.training.peers import PlainPPGNN, epoch_seconds
from benchmarks.training.plain import PEERS
from benchmarks.training.stock import StockPPGNN
from eigen_trainer.data.problem import Problem
from eigen_trainer.fitting.fit import FitSpec
from eigen_trainer.models import MODELS
from eigen_trainer.models.ppgnn import PPGNNSettings
from eigen_trainer.ops.placement import Placement
from tests.trainer.equations import expected_logits, shaken
from tests.trainer.oracles import communities, dense_store, equation_9


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def under_our_names(peer):
    weights = {"gamma": peer.gamma, "pieces.gamma": peer.pieces.view(2, peer.settings.bins, -1)}
    for name, layer in (("first", peer.first), ("second", peer.second)):
        weights |= {f"mlp.{name}.weight": layer.weight.T, f"mlp.{name}.bias": layer.bias}
    return weights


@pytest.mark.parametrize("csr", [False, True])
def test_a_trained_peer_computes_equation_9(store, csr):
    settings = PPGNNSettings(k=20, eta_gpr=0.3)
    peer = PlainPPGNN(store, settings, csr)
    assert len(epoch_seconds(peer, 0, 5)) == 5
    expected = equation_9(store.graph, settings, under_our_names(peer))
    np.testing.assert_allclose(peer().detach(), expected, atol=1e-5)


@pytest.mark.parametrize("dense", [False, True])
def test_stock_torch_trains_as_pyg_does_and_then_predicts_as_we_do(tmp_path, dense):
    store = dense_store(tmp_path / "eig.zarr", communities(dense=dense), 24)
    settings = PPGNNSettings(k=20, eta_gpr=0.3, dropout=0)
    stock, plain = StockPPGNN(store, settings), PlainPPGNN(store, settings, csr=False)
    assert stock.x.is_sparse_csr != dense
    stock.load_state_dict(plain.state_dict())
    for peer in (stock, plain):
        epoch_seconds(peer, 0, 2)
    torch.testing.assert_close(stock(), plain(), atol=1e-3, rtol=0)

    ours = FitSpec("ppgnn", settings, 0, 0).build(Problem(store, Placement.named("cpu"), 20))
    ours.load_state_dict(ours.state_dict() | under_our_names(stock))
    torch.testing.assert_close(stock(), ours.eval().predict(), atol=1e-5, rtol=0)


def test_stock_torch_has_the_gradients_of_the_features_that_dropout_kept(store):
    settings = PPGNNSettings(k=20)
    stock, plain = StockPPGNN(store, settings), PlainPPGNN(store, settings, csr=False)
    stock.load_state_dict(plain.state_dict())
    kept = 2.0 * (torch.rand(plain.x.shape) < 0.5)
    masks = {(stock.x.values().numel(),): kept[plain.x != 0], kept.shape: kept}
    for peer in (stock, plain):
        peer.drop = lambda x: x * masks.get(x.shape, 1)
        cross_entropy(peer(), peer.y).backward()
    torch.testing.assert_close(*([each.grad for each in peer.parameters()] for peer in (stock, plain)))


@pytest.mark.parametrize("csr", [False, True])
@pytest.mark.parametrize("name", PEERS)
def test_a_plain_model_computes_its_equation_and_learns(store, name, csr):
    settings = MODELS[name].settings_type()
    model = shaken(FitSpec(name, settings, 0, 0).build(Problem(store, Placement.named("cpu"), 0)))
    peer = PEERS[name](model, csr).eval()
    expected = expected_logits(name, store.graph, settings, model.state_dict())
    np.testing.assert_allclose(peer().detach(), expected, atol=1e-4)
    before = [weight.clone() for weight in peer.parameters()]
    epoch_seconds(peer, 0, 1)
    assert not any(old.equal(new) for old, new in zip(before, peer.parameters(), strict=True))
