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

from storage.store import Store
from trainer.bands import bands
from trainer.filters.polynomial import pagerank_weights
from trainer.models.ppgnn import PPGNNSettings

warnings.filterwarnings("ignore", "Sparse (CSR tensor|invariant)")


class Propagate(MessagePassing):
    def forward(self, x: Tensor, adjacency: Tensor, weight: Tensor | None) -> Tensor:
        return self.propagate(adjacency, x=x, weight=weight)

    def message(self, x_j: Tensor, weight: Tensor) -> Tensor:
        return weight.view(-1, 1) * x_j

    def message_and_aggregate(self, adj_t: Tensor, x: Tensor) -> Tensor:  # type: ignore[override]
        return spmm(adj_t, x)


class PlainPPGNN(nn.Module):
    """With `csr` the adjacency is a sparse CSR tensor, and without it an `edge_index`. Features are dense."""

    def __init__(self, store: Store, settings: PPGNNSettings, csr: bool, device: str = "cpu") -> None:
        super().__init__()
        graph, spectrum, s = store.graph, store.spectrum, settings
        self.graph, self.settings = graph, settings
        x = graph.features.toarray() if sp.issparse(graph.features) else graph.features
        self.x, self.y = torch.tensor(x, device=device), torch.tensor(graph.labels, device=device)

        edges = graph.adjacency.tocoo()
        index = torch.tensor(np.stack([edges.row, edges.col]), dtype=torch.long, device=device)
        self.adjacency, self.weight = gcn_norm(index, num_nodes=graph.nodes)
        if csr:
            self.adjacency, self.weight = to_torch_csr_tensor(self.adjacency, self.weight, graph.nodes), None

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
        self.step = Propagate()
        self.to(device)

    def forward(self) -> Tensor:
        s = self.settings
        hidden = self.first(F.dropout(self.x, s.dropout, self.training)).relu()
        z0 = power = self.second(F.dropout(hidden, s.dropout, self.training))
        gpr = self.gamma[0] * z0
        for j in range(1, s.order + 1):
            power = self.step(power, self.adjacency, self.weight)
            gpr = gpr + self.gamma[j] * power
        h = (self.pieces[self.bin] * self.powers).sum(1, keepdim=True)
        return (1 - s.eta_gpr) * (self.u @ (h * (self.u.T @ z0))) + s.eta_gpr * gpr


def epoch_seconds(model: PlainPPGNN, split: int, epochs: int) -> list[float]:
    """The time of each epoch (a step and an evaluation), after one that warms up."""
    s, splits = model.settings, model.graph.splits
    train, val = (
        torch.tensor(np.flatnonzero(m[split]), device=model.y.device) for m in (splits.train, splits.val)
    )
    layers = [*model.first.parameters(), *model.second.parameters()]
    groups = [{"params": layers, "weight_decay": s.weight_decay}, {"params": [model.pieces, model.gamma]}]
    optimizer = torch.optim.Adam(groups, lr=s.lr)
    ends = []
    for _ in range(epochs + 1):
        model.train()
        optimizer.zero_grad()
        F.cross_entropy(model()[train], model.y[train]).backward()
        optimizer.step()
        model.eval()
        with torch.no_grad():
            (model()[val].argmax(1) == model.y[val]).float().mean().item()
        ends.append(time.perf_counter())
    return np.diff(ends).tolist()
