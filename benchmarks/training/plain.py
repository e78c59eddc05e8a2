"""ClenshawGCN and the polynomial baselines as a careful PyG user would write them.

Each starts from the weights of our model, so that a test can check that it computes the same function. They
get the savings that need no special code: whatever is constant is computed once, and Ã meets narrow matrices.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch_geometric.nn import APPNP, SGConv

from benchmarks.training.peers import Peer
from eigen_trainer.models.base import Model
from eigen_trainer.ops.layers import MLP


def _own(weight: Tensor) -> nn.Parameter:
    return nn.Parameter(weight.detach().clone(memory_format=torch.contiguous_format))


def _linear(weight: Tensor, bias: Tensor | None) -> nn.Linear:
    layer = nn.Linear(*weight.shape)
    layer.weight, layer.bias = _own(weight.T), None if bias is None else _own(bias)
    return layer


class _Plain(Peer):
    loops = True

    def __init__(self, model: Model, csr: bool) -> None:
        super().__init__(model.problem.graph, model.settings, csr, "cpu", self.loops)
        self.x = x if isinstance(x := model.features, Tensor) else x.tensor.to_dense()  # scaled as ours are
        self.build(model)

    def build(self, model: Model) -> None:
        raise NotImplementedError


class _Encoded(_Plain):
    def build(self, model: Model) -> None:
        layers = [model.mlp.first, model.mlp.second] if isinstance(model.mlp, MLP) else [model.mlp]
        self.layers = nn.ModuleList(_linear(layer.weight, layer.bias) for layer in layers)

    def encode(self) -> Tensor:
        z = self.layers[0](self.drop(self.x))
        for layer in self.layers[1:]:
            z = layer(self.drop(z.relu()))
        return self.drop(z, self.settings.filter_dropout)


class PlainSGC(_Plain):
    """Ã^K X is computed once, so the form of the adjacency makes no difference."""

    def build(self, model: Model) -> None:
        self.conv = SGConv(*model.mlp.weight.shape, K=self.settings.order, cached=True)
        self.conv.lin = _linear(model.mlp.weight, model.mlp.bias)
        self.conv._cached_x = self.x
        for _ in range(
            self.settings.order
        ):  # as the layer would, without a message for each edge and feature
            self.conv._cached_x = _product(self, self.conv._cached_x)

    def forward(self) -> Tensor:
        return self.conv(self.x, self.edges)


class PlainAPPNP(_Encoded):
    def build(self, model: Model) -> None:
        super().build(model)
        self.conv = APPNP(self.settings.order, self.settings.alpha, normalize=False)

    def forward(self) -> Tensor:
        return self.conv(self.encode(), self.adjacency, self.weight)


class PlainGPRGNN(_Encoded):
    def build(self, model: Model) -> None:
        super().build(model)
        self.gamma = _own(model.gamma)

    def forward(self) -> Tensor:
        return self.powers_of(self.encode(), self.gamma)


class PlainBernNet(_Encoded):
    """By Horner's rule in L, which takes 2K products where the formula as written takes K(K + 3)/2."""

    loops = False

    def build(self, model: Model) -> None:
        super().build(model)
        self.theta = _own(model.theta)

    def forward(self) -> Tensor:
        order, theta, smooth = self.settings.order, self.theta.relu(), self.encode()
        z = theta[order] * smooth
        for k in reversed(range(order)):
            smooth = smooth + self.spread(smooth)
            z = z - self.spread(z) + math.comb(order, k) * theta[k] * smooth
        return z / 2**order


class PlainGFIR(_Plain):
    """By Horner's rule. PyG's TAGConv is the same function, but multiplies Ã by all the features."""

    def build(self, model: Model) -> None:
        self.linear = _linear(model.weight.flatten(1), None)

    def forward(self) -> Tensor:
        *lower, z = F.linear(self.x, self.drop(self.linear.weight)).chunk(self.settings.order + 1, dim=1)
        for term in reversed(lower):
            z = self.spread(z) + term
        return z


class PlainAdaGNN(_Plain):
    def build(self, model: Model) -> None:
        self.first, self.last = (_linear(layer.weight, layer.bias) for layer in (model.first, model.last))
        self.phi = nn.ParameterList(map(_own, [1 + model.first.delta, *model.phi, 1 + model.last.delta]))
        self.rough = self.x - _product(self, self.x)

    def forward(self) -> Tensor:
        first, *others = self.phi
        h = (self.first(self.x) - F.linear(self.rough, self.first.weight * first)).relu()
        for phi in others:
            h = self.drop(h)
            h = h - (h - self.spread(h)) * phi
        return self.last(h)


class PlainClenshaw(_Plain):
    def build(self, model: Model) -> None:
        self.x, self.theta = F.normalize(self.x, p=1), model.layers.theta.tolist()
        self.first, self.head = (_linear(layer.weight, layer.bias) for layer in (model.first, model.head))
        self.layers = nn.ModuleList(map(_linear, model.layers.weight, model.layers.bias, strict=True))
        self.alpha = _own(model.layers.alpha)

    def forward(self) -> Tensor:
        start = self.drop(self.first(self.drop(self.x)).relu())
        before = earlier = torch.zeros_like(start)
        for number, (layer, alpha, theta) in enumerate(zip(self.layers, self.alpha, self.theta, strict=True)):
            s = alpha * start
            if number:
                s = s + 2 * self.spread(before) - earlier
            h = s.lerp(layer(s), theta)
            if number < self.settings.order - 1:
                h = self.drop(h.masked_fill(h < 0, 0), self.settings.layer_dropout)
            before, earlier = h, before
        return self.head(self.drop(before.relu()))

    def optimizers(self) -> list[torch.optim.Optimizer]:
        s, outer = self.settings, [*self.first.parameters(), *self.head.parameters()]
        inner = {"params": self.layers.parameters(), "lr": s.layer_lr, "weight_decay": s.layer_decay}
        return [
            torch.optim.Adam([{"params": outer}, inner], s.lr, weight_decay=s.weight_decay),
            torch.optim.SGD([self.alpha], s.alpha_lr, s.momentum, weight_decay=s.alpha_decay),
        ]


def _product(peer: Peer, x: Tensor) -> Tensor:
    """Ã x, outside the timed part."""
    return torch.from_numpy(peer.graph.operator("gcn") @ x.numpy()).float()


PEERS = {
    "clenshaw": PlainClenshaw,
    "sgc": PlainSGC,
    "appnp": PlainAPPNP,
    "gprgnn": PlainGPRGNN,
    "lgc": PlainGPRGNN,
    "bernnet": PlainBernNet,
    "gfir": PlainGFIR,
    "adagnn": PlainAdaGNN,
}
