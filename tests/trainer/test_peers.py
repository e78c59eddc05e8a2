"""The benchmarks' peers are the same model, or their ratios would mean nothing."""

import numpy as np
import pytest

from benchmarks.training.peers import PlainPPGNN, epoch_seconds
from tests.trainer.oracles import equation_9
from trainer.models.ppgnn import PPGNNSettings


@pytest.mark.parametrize("csr", [False, True])
def test_a_trained_peer_computes_equation_9(store, csr):
    settings = PPGNNSettings(k=20, eta_gpr=0.3)
    peer = PlainPPGNN(store, settings, csr)
    assert len(epoch_seconds(peer, 0, 5)) == 5
    weights = {"gamma": peer.gamma, "pieces.gamma": peer.pieces.view(2, settings.bins, -1)}
    for name, layer in (("first", peer.first), ("second", peer.second)):
        weights |= {f"mlp.{name}.weight": layer.weight.T, f"mlp.{name}.bias": layer.bias}
    np.testing.assert_allclose(peer().detach(), equation_9(store.graph, settings, weights), atol=1e-5)
