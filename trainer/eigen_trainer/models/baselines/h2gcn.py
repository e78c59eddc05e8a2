"""H2GCN (Zhu et al., 2020). From R₀ = ReLU(linear(X)), each round is R ← [A₁R ‖ A₂R], and a linear head
reads all rounds. A₁ and A₂ are the operator `sym` of the graph, and of the pairs exactly two hops apart.
"""

import numpy as np
import scipy.sparse as sp
import torch
from pydantic import Field
from torch import Tensor

from eigen_storage.records.graph import Graph
from eigen_trainer.config.settings import BaselineSettings
from eigen_trainer.data.problem import Problem
from eigen_trainer.models.base import COMMON_SPACE, Footprint, Model
from eigen_trainer.ops.layers import Features, Linear
from eigen_trainer.ops.placement import Placement
from eigen_trainer.ops.sparse import Sparse

SAMPLE = 512
"""Rows from which the size of A₂ is estimated."""
BYTES_TO_BUILD, BYTES_TO_KEEP = 48, 12
"""For each entry of A₂."""


class H2GCNSettings(BaselineSettings):
    layers: int = Field(default=2, ge=1, le=8)

    @property
    def width(self) -> int:
        """Of all rounds together."""
        return (2 ** (self.layers + 1) - 1) * self.hidden


class H2GCN(Model):
    settings: H2GCNSettings
    settings_type = H2GCNSettings
    space = COMMON_SPACE | {"layers": [1, 2]}
    stacks, rigid = True, ("layers", "hidden")

    def __init__(self, problem: Problem, settings: H2GCNSettings) -> None:
        super().__init__(problem, settings)
        self.hops = (problem.operator("sym"), problem.once(_two_hops))
        self.first = Linear(problem.x.shape[1], settings.hidden, 0.0)
        self.head = Linear(settings.width, problem.classes, settings.dropout)

    @classmethod
    def footprint(cls, problem: Problem, settings: H2GCNSettings) -> Footprint:
        problem.once(_two_hops)  # all fits share it, so it takes its memory first
        return Footprint(settings.width * problem.classes, 5 * settings.width * problem.graph.nodes)

    def forward(self, features: Features) -> Tensor:
        rounds = [self.first(features).relu()]
        for _ in range(self.settings.layers):
            rounds.append(torch.cat([hop.times(rounds[-1]) for hop in self.hops], dim=-1))
        return self.head(torch.cat(rounds, dim=-1))


def _two_hops(problem: Problem) -> Sparse:
    """A₂. One hub makes it nearly dense, so its size is estimated before it is made."""
    nodes = problem.graph.nodes
    near = problem.graph.adjacency.astype(bool) + sp.eye_array(nodes, dtype=bool, format="csr")
    rows = np.random.default_rng(0).choice(nodes, min(nodes, SAMPLE), replace=False)
    entries = sum((near[some] @ near).nnz for some in np.array_split(rows, 32)) * nodes // len(rows)
    for placement, size in ((Placement.named("cpu"), BYTES_TO_BUILD), (problem.placement, BYTES_TO_KEEP)):
        placement.require(entries * size, "H2GCN's two-hop matrix", "Choose another model")
    far = (near @ near).sorted_indices() > near
    return Sparse.of(Graph(far.astype(np.float64)).operator("sym"), problem.placement, symmetric=True)
