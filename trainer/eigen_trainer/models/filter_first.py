"""PP-GNN in the form of its authors' first release: Z = MLP(h(Ã) X V), with V from an SVD of X.

The MLP's first weight commutes with the filter, which therefore meets `hidden` columns, not all of X V.
"""

import torch
from torch import Tensor
from torch.nn.functional import pad

from eigen_trainer.config.settings import Count
from eigen_trainer.data.problem import Problem
from eigen_trainer.models.base import Footprint, logits
from eigen_trainer.models.ppgnn import PPGNN, PPGNNSettings
from eigen_trainer.ops.layers import MLP, Features, affine, dropped


class FilterFirstSettings(PPGNNSettings):
    components: Count = 500

    def rank(self, problem: Problem) -> int:
        return min(self.components, problem.extent.nodes, problem.x.shape[1])


class FilterFirst(PPGNN):
    settings: FilterFirstSettings
    settings_type = FilterFirstSettings
    ends_in_filter = False
    rigid = ("hidden",)
    mlp: MLP
    directions: Tensor

    def __init__(self, problem: Problem, settings: FilterFirstSettings) -> None:
        super().__init__(problem, settings)
        # Part of the checkpoint, since the weights suit no other basis.
        self.register_buffer("directions", problem.once(_directions, settings.rank(problem)).clone())

    def _layers(self) -> MLP:
        s = self.settings
        return MLP(s.rank(self.problem), s.hidden, self.problem.classes, s.dropout)

    @classmethod
    def footprint(cls, problem: Problem, settings: FilterFirstSettings) -> Footprint:
        (nodes, inputs), rank = problem.x.shape, settings.rank(problem)
        filtering, factoring = 16 * nodes * settings.hidden, 6 * (nodes + inputs) * rank
        return Footprint(inputs * rank // 2, max(filtering, factoring))

    def forward(self, features: Features) -> Tensor:
        first, x = self.mlp.first, dropped(features, self.mlp.first.dropout)
        z0 = affine(x, self.directions @ first.weight)
        return self.mlp.second(
            logits(self.problem, [self._filtered(z0)]).view_as(z0) + first.bias[..., None, :]
        )


def _directions(problem: Problem, rank: int) -> Tensor:
    """(features, rank): X's leading right singular vectors. Neither the random start nor the signs depend on
    the order of the nodes. Directions that X lacks are arbitrary, and are left 0."""
    from sklearn.utils.extmath import randomized_svd, svd_flip

    _, sizes, directions = randomized_svd(problem.x, rank, transpose=False, flip_sign=False, random_state=0)
    _, directions = svd_flip(None, directions, u_based_decision=False)
    found = torch.from_numpy(directions.T * (sizes > 1e-5 * sizes[0]))
    return pad(found, (0, rank - len(sizes))).contiguous()
