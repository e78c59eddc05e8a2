"""PP-GNN as a careful PyG user would write it, to be timed beside ours.

The peers get every saving that needs no special code: Ã is normalised once, U is one tensor in memory, all
bins are one product, and evaluation keeps no gradients. A test checks that they compute our function.
"""

import time
import warnings

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch_geometric.nn import MessagePassing
from torch_geometric.nn.conv.gcn_conv import gcn_norm
from torch_geometric.utils import spmm, to_torch_csr_tensor

from eigen_storage.records.graph import Graph
from eigen_storage.store import Store
from eigen_trainer.config.settings import Settings
from eigen_trainer.data.bands import bands
from eigen_trainer.models.ppgnn import PPGNNSettings
from eigen_trainer.ops.filters.polynomial import pagerank_weights

warnings.filterwarnings("ignore", "Sparse (CSR tensor|invariant)")


class Propagate(MessagePassing):
    def forward(self, x: Tensor, adjacency: Tensor, weight: Tensor | None) -> Tensor:
        return self.propagate(adjacency, x=x, weight=weight)

    def message(self, x_j: Tensor, weight: Tensor) -> Tensor:
        return weight.view(-1, 1) * x_j

    def message_and_aggregate(self, adj_t: Tensor, x: Tensor) -> Tensor:  # type: ignore[override]
        return spmm(adj_t, x)


class Peer(nn.Module):
    """With `csr` the adjacency is a sparse CSR tensor, and without it an `edge_index`. Features are dense."""

    fused = False
    """Whether Adam's step is one kernel."""

    def __init__(self, graph: Graph, settings: Settings, csr: bool, device: str, loops: bool = True) -> None:
        super().__init__()
        self.graph, self.settings, self.step = graph, settings, Propagate()
        x = graph.features.toarray() if sp.issparse(graph.features) else graph.features
        self.x, self.y = torch.tensor(x, device=device), torch.tensor(graph.labels, device=device)

        edges = graph.adjacency.tocoo()
        self.edges = torch.tensor(np.stack([edges.row, edges.col]), dtype=torch.long, device=device)
        self.adjacency, self.weight = gcn_norm(self.edges, num_nodes=graph.nodes, add_self_loops=loops)
        if csr:
            self.adjacency, self.weight = to_torch_csr_tensor(self.adjacency, self.weight, graph.nodes), None

    def spread(self, x: Tensor) -> Tensor:
        return self.step(x, self.adjacency, self.weight)

    def drop(self, x: Tensor, rate: float | None = None) -> Tensor:
        return F.dropout(x, self.settings.dropout if rate is None else rate, self.training)

    def powers_of(self, z: Tensor, gamma: Tensor) -> Tensor:
        """Σ_j γ_j Ã^j z."""
        total = gamma[0] * z
        for weight in gamma[1:]:
            z = self.spread(z)
            total = total + weight * z
        return total

    def optimizers(self) -> list[torch.optim.Optimizer]:
        """Layers get weight decay. The peer's own parameters are filter coefficients, and get none."""
        layers = [weight for layer in self.children() for weight in layer.parameters()]
        groups = [{"params": layers, "weight_decay": self.settings.weight_decay}]
        groups.append({"params": self.parameters(recurse=False)})
        return [torch.optim.Adam(groups, lr=self.settings.lr, fused=self.fused or None)]


class PlainPPGNN(Peer):
    def __init__(self, store: Store, settings: PPGNNSettings, csr: bool, device: str = "cpu") -> None:
        super().__init__(store.graph, settings, csr, device)
        graph, spectrum, s, x = store.graph, store.spectrum, settings, self.x
        ends = [end.vectors[:, : s.k] for end in spectrum.ends.values()]
        top, bottom = bands(spectrum, s.k, ends[0].shape[1])
        self.u = (
            torch.from_numpy(np.hstack(ends).take(np.r_[top.columns, bottom.columns], 1)).float().to(device)
        )
        self.bin = torch.tensor(np.r_[top.bins(s.bins), s.bins + bottom.bins(s.bins)], device=device)
        powers = np.vander(np.r_[top.values, bottom.values], s.degree + 1, increasing=True)
        self.powers = torch.tensor(powers, dtype=torch.float32, device=device)

        self.first, self.second = nn.Linear(x.shape[1], s.hidden), nn.Linear(s.hidden, graph.labels.max() + 1)
        self.pieces = nn.Parameter(pagerank_weights(s.alpha, s.degree).repeat(2 * s.bins, 1))
        self.gamma = nn.Parameter(pagerank_weights(s.alpha, s.order))
        self.to(device)

    def first_layer(self) -> Tensor:
        return self.first(self.drop(self.x))

    def filtered(self, z: Tensor, h: Tensor) -> Tensor:
        """U diag(h) Uᵀz."""
        return self.u @ (h * (self.u.T @ z))

    def forward(self) -> Tensor:
        s = self.settings
        z0 = self.second(self.drop(self.first_layer().relu()))
        gpr = self.powers_of(z0, self.gamma)
        h = (self.pieces[self.bin] * self.powers).sum(1, keepdim=True)
        return (1 - s.eta_gpr) * self.filtered(z0, h) + s.eta_gpr * gpr


def epoch_seconds(model: Peer, split: int, epochs: int) -> list[float]:
    """The time of each epoch (a step and an evaluation), after one that warms up."""
    splits, optimizers = model.graph.splits, model.optimizers()
    train, val = (
        torch.tensor(np.flatnonzero(m[split]), device=model.y.device) for m in (splits.train, splits.val)
    )
    ends = []
    for _ in range(epochs + 1):
        model.train()
        model.zero_grad()
        F.cross_entropy(model()[train], model.y[train]).backward()
        for optimizer in optimizers:
            optimizer.step()
        model.eval()
        with torch.no_grad():
            (model()[val].argmax(1) == model.y[val]).float().mean().item()
        ends.append(time.perf_counter())
    return np.diff(ends).tolist()
