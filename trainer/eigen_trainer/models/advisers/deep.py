"""The adviser with depth: a residual GCN with batch normalisation."""

from torch import Tensor, nn

from eigen_storage.store import Store
from eigen_trainer.data.problem import Problem
from eigen_trainer.data.scaling import FEWEST_WORDS
from eigen_trainer.models.advisers.base import Adviser
from eigen_trainer.ops.dropout import Dropout
from eigen_trainer.ops.layers import Features, Linear, affine, starting_weight
from eigen_trainer.ops.normalising import Norm
from eigen_trainer.ops.sparse import Sparse

SPARSE_DEGREE, WIDE_NODES = 16, 2000


def suggested(store: Store) -> tuple[int, float, float]:
    """Layers, dropout and weight decay. Many features are soon learned by heart. With few, the class must
    come from the surroundings, which a large sparse graph takes many layers to reach."""
    graph = store.graph
    if graph.features is None or graph.features.shape[1] >= FEWEST_WORDS:
        return 4, 0.8, 0.01
    wide = graph.nodes >= WIDE_NODES and 2 * graph.edges < SPARSE_DEGREE * graph.nodes
    return 16 if wide else 4, 0.3, 0.0


class _Layer(nn.Module):
    """norm(H V + Ã H W)."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.own, self.near = (starting_weight(inputs, inputs, width) for _ in range(2))
        self.norm = Norm(width)

    def forward(self, h: Features, operator: Sparse) -> Tensor:
        return self.norm(affine(h, self.own) + operator.times(affine(h, self.near)))


class Deep(Adviser):
    """H ← H + dropout(ReLU(norm(H V + Ã H W))). The first layer reads the features, and adds nothing."""

    noisy = True

    def __init__(self, problem: Problem, layers: int, width: int, dropout: float) -> None:
        super().__init__()
        self.problem = problem
        inputs = [problem.x.shape[1], *[width] * (layers - 1)]
        self.layers = nn.ModuleList(_Layer(size, width) for size in inputs)
        self.dropout, self.head = Dropout(dropout), Linear(width, problem.classes, 0.0)

    def states(self, features: Features) -> Tensor:
        (first, *others), operator = self.layers, self.problem.operator("gcn")
        h = self.dropout(first(features, operator), relu=True)
        for layer in others:
            h = h + self.dropout(layer(h, operator), relu=True)
        return h

    def forward(self, states: Tensor) -> Tensor:
        return self.head(states)
