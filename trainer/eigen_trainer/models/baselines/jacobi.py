"""JacobiConv (Wang and Zhang, 2022): a filter for each class, in Jacobi's basis of the operator `sym`.

Z_c = Σ_k α_kc P_k^(a,b)(A) (X W + b)_c, where α_kc = β_kc Π_{i ≤ k} γ_i and γ_i = limit · tanh η_i
"""

import torch
from pydantic import Field
from torch import Tensor, nn

from eigen_trainer.config.settings import BaselineSettings, Depth, LinearSettings, Positive, Rate
from eigen_trainer.data.problem import Problem
from eigen_trainer.models.base import LINEAR_SPACE, Footprint, Model
from eigen_trainer.ops.dropout import Dropout
from eigen_trainer.ops.layers import Features, Linear
from eigen_trainer.ops.optimizers import Group


class JacobiSettings(BaselineSettings, LinearSettings):
    order: Depth = 10
    a: float = Field(default=1.0, gt=-1)
    b: float = Field(default=1.0, gt=-1)
    limit: Positive = 1.0
    filter_dropout: Rate = 0.0
    filter_lr: Positive = 0.01


class JacobiConv(Model):
    settings: JacobiSettings
    settings_type = JacobiSettings
    space = LINEAR_SPACE | {
        "a": [-0.5, 0.0, 0.5, 1.0, 2.0],
        "b": [-0.5, 0.0, 0.5, 1.0, 2.0],
        "limit": [0.5, 1.0, 1.5, 2.0],
        "filter_dropout": [0.0, 0.5],
        "filter_lr": [0.001, 0.01, 0.05],
    }
    stacks, rigid = True, ("order",)
    rule: Tensor
    limit: Tensor

    def __init__(self, problem: Problem, settings: JacobiSettings) -> None:
        super().__init__(problem, settings)
        s = settings
        self.mlp, self.dropout = (
            Linear(problem.x.shape[1], problem.classes, s.dropout),
            Dropout(s.filter_dropout),
        )
        self.beta = nn.Parameter(torch.ones(s.order + 1, 1, problem.classes))
        self.eta = nn.Parameter(torch.full([s.order, 1, 1], min(1.0, 1 / s.limit)))
        rule = [_recurrence(k, s.a, s.b) for k in range(1, s.order + 1)]
        self.constant("rule", torch.tensor(rule, dtype=torch.float64)[..., None, None])
        self.constant("limit", torch.full([1, 1, 1], s.limit, dtype=torch.float64))

    @classmethod
    def footprint(cls, problem: Problem, settings: JacobiSettings) -> Footprint:
        return Footprint(0, 3 * settings.order * problem.graph.nodes * problem.classes)

    def forward(self, features: Features) -> Tensor:
        operator, term = self.problem.operator("sym"), self.dropout(self.mlp(features))
        (first, *betas), gammas = self.beta.unbind(-3), (self.limit * self.eta.tanh()).unbind(-3)
        z, earlier, product = first * term, term, torch.ones_like(gammas[0])
        for rule, beta, gamma in zip(self.rule.unbind(-4), betas, gammas, strict=True):
            (p, q, r), product = rule.unbind(-3), product * gamma
            term, earlier = (p * operator.times(term)).addcmul(q, term).addcmul(r, earlier), term
            z = z.addcmul(beta * product, term)
        return z

    def groups(self) -> list[Group]:
        s = self.settings
        return [
            Group(self.mlp.parameters(), s.lr, s.weight_decay),
            Group([self.beta, self.eta], s.filter_lr, 0.0),
        ]


def _recurrence(k: int, a: float, b: float) -> tuple[float, float, float]:
    """P_k(x) = (p x + q) P_{k-1}(x) + r P_{k-2}(x)."""
    if k == 1:
        return (a + b + 2) / 2, (a - b) / 2, 0.0
    c = 2 * k + a + b
    below = 2 * k * (k + a + b) * (c - 2)
    return (
        (c - 1) * c * (c - 2) / below,
        (c - 1) * (a**2 - b**2) / below,
        -2 * (k + a - 1) * (k + b - 1) * c / below,
    )
