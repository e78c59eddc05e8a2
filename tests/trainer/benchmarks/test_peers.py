"""The benchmarks' peers are the same model, or their ratios would mean nothing."""

import numpy as np
import pytest

from benchmarks.training.peers import PlainPPGNN, epoch_seconds
from benchmarks.training.plain import PEERS
from eigen_trainer.data.problem import Problem
from eigen_trainer.fitting.fit import FitSpec
from eigen_trainer.models import MODELS
from eigen_trainer.models.ppgnn import PPGNNSettings
from eigen_trainer.ops.placement import Placement
from tests.trainer.equations import expected_logits, shaken
from tests.trainer.oracles import equation_9


@pytest.mark.parametrize("csr", [False, True])
def test_a_trained_peer_computes_equation_9(store, csr):
    settings = PPGNNSettings(k=20, eta_gpr=0.3)
    peer = PlainPPGNN(store, settings, csr)
    assert len(epoch_seconds(peer, 0, 5)) == 5
    weights = {"gamma": peer.gamma, "pieces.gamma": peer.pieces.view(2, settings.bins, -1)}
    for name, layer in (("first", peer.first), ("second", peer.second)):
        weights |= {f"mlp.{name}.weight": layer.weight.T, f"mlp.{name}.bias": layer.bias}
    np.testing.assert_allclose(peer().detach(), equation_9(store.graph, settings, weights), atol=1e-5)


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
