"""Each model's logits from its weights, by its paper's equation, with dense matrices and none of the
trainer's code."""

import math
from functools import partial
from itertools import groupby, pairwise

import numpy as np
import scipy.sparse as sp
import torch
from numpy.linalg import matrix_power
from numpy.polynomial.polynomial import polyval
from scipy.special import eval_chebyu, eval_jacobi, expit, softmax
from sklearn.preprocessing import normalize, scale

from tests.trainer.testimony import told

BOUND = 1e-7


def normalised(matrix):
    degrees = np.where(matrix.any(1), matrix.sum(1), 1)
    return matrix / np.sqrt(np.outer(degrees, degrees))


def gcn_operator(graph):
    return normalised(graph.adjacency.toarray() + np.eye(graph.nodes))


def shaken(model):
    """With noise on every weight, since a term that starts at 0 would hide a mistake, and with labels."""
    generator = torch.Generator().manual_seed(0)
    with torch.no_grad():
        for weight in model.parameters():
            weight += 0.1 * torch.randn(weight.shape, generator=generator).to(weight)
        for name, known in model.named_buffers():
            if name.endswith("known"):
                hidden = torch.rand(known.shape, generator=generator) < 0.5
                known.copy_(torch.tensor(model.problem.graph.labels).masked_fill(hidden, -1))
    return model


def relu(x):
    return np.maximum(x, 0)


class Terms:
    """The papers' symbols: X, Ã (`a`), the operator without self-loops (`sym`), the settings and weights."""

    def __init__(self, graph, settings, weights):
        self.s, self.n, self.linked = settings, graph.nodes, graph.adjacency.toarray() > 0
        self.w = {name: weight.detach().double().cpu().numpy() for name, weight in weights.items()}
        self.a, self.sym, self.i = gcn_operator(graph), normalised(graph.adjacency.toarray()), np.eye(self.n)
        self.classes = graph.classes
        self.x = (graph.features.toarray() if sp.issparse(graph.features) else graph.features).astype(float)
        if settings.normalize == "rows":
            self.x = np.array([row / (np.abs(row).sum() or 1) for row in self.x])
        if settings.normalize == "auto":  # the tests' features are narrow
            self.x = scale(self.x) / math.sqrt(self.x.shape[1])
        self.weights = graph.adjacency.toarray()

    def linear(self, name, x):
        return x @ self.w[f"{name}.weight"] + self.w[f"{name}.bias"]

    def mlp(self, x):
        return self.linear("mlp.second", relu(self.linear("mlp.first", x)))

    def powers(self, gamma):
        return sum(g * matrix_power(self.a, j) for j, g in enumerate(gamma))

    def norm(self, name, h):
        return (h - h.mean(0)) / np.sqrt(h.var(0) + 1e-5) * self.w[f"{name}.weight"] + self.w[f"{name}.bias"]

    def y(self, name):
        return 1.0 * (self.w[f"{name}.known"][:, None] == np.arange(self.classes))

    def ends(self):
        """The eigenvalues and vectors, and each end's eigenspaces from the outside in."""
        n, k = self.n, self.s.k
        values, vectors = np.linalg.eigh(self.a)
        spaces = np.split(np.arange(n), np.flatnonzero(np.diff(values) > BOUND) + 1)  # ascending
        if 2 * k >= n:
            top, bottom = [s for s in spaces if s[-1] >= n // 2], [s for s in spaces if s[-1] < n // 2]
        else:
            top, bottom = [s for s in spaces if s[0] >= n - k], [s for s in spaces if s[-1] < k]
        return values, vectors, {"low": top[::-1], "high": bottom}

    def spaces(self, ends):
        """For each of the ends, its eigenspaces from the outside in, as (bin's γ, bin, eigenvalue, U)."""
        bins, (values, vectors, both) = self.s.bins, self.ends()
        for name, gamma in zip(ends, self.w["pieces.gamma"], strict=True):
            end = both[name]
            gaps = np.cumsum([0, *map(len, end)])
            even = [i * gaps[-1] / bins for i in range(1, bins)]
            edges = [min(gaps, key=lambda gap, edge=edge: abs(gap - edge)) for edge in even]
            numbers = [sum(edge <= start for edge in edges) for start in gaps[:-1]]
            yield [(gamma[b], b, values[s[0]], vectors[:, s]) for b, s in zip(numbers, end, strict=True)]


def piecewise(t, ends=("low", "high"), gpr=True):
    """The matrix of equation 6."""
    eta_gpr = t.s.eta_gpr if gpr else 0
    h = eta_gpr * t.powers(t.w["gamma"]) if gpr else 0 * t.i
    for name, spaces in zip(ends, t.spaces(ends), strict=True):
        eta = getattr(t.s, f"eta_{name}", None)
        for gamma, _, value, u in spaces:
            h = h + (1 - eta_gpr if eta is None else eta) * polyval(value, gamma) * u @ u.T
    return h


def ppgnn(t, **terms):
    return piecewise(t, **terms) @ t.mlp(t.x)


def plus(t):
    z, degrees = t.w["shares"][0] * ppgnn(t), t.linked.sum(1)

    def vote(name, states):
        return t.linear(f"advisers.{name}.head", relu(states + t.w[f"advisers.{name}.bias"]))

    if t.s.context:
        own, near = np.hsplit(t.w["advisers.context.weight"], 2)
        centres, step = np.linspace(0, np.log1p(degrees.max()), 24, retstep=True)
        bumps = np.exp(-(((np.log1p(degrees)[:, None] - centres) / step) ** 2))
        features = t.x @ own + normalize(t.weights, "l1") @ t.x @ near
        z += t.w["shares"][1] * vote("context", 3 * features + bumps @ t.w["advisers.context.degree"])
    if t.s.links:
        s = normalize(t.weights * degrees**t.s.hub_power) @ t.w["advisers.links.table"]
        z += t.w["shares"][2] * vote("links", 10 * s / np.sqrt((s**2).sum(1, keepdims=True) + 0.1))
    if t.s.deep:
        h = t.x
        for i in range(t.s.layers):
            name = f"advisers.deep.layers.{i}"
            step = relu(t.norm(f"{name}.norm", h @ t.w[f"{name}.own"] + t.a @ h @ t.w[f"{name}.near"]))
            h = h + step if i else step
        z += t.w["shares"][3] * t.linear("advisers.deep.head", h)
    return z + t.w["shares"][-1] * label_voter(t, "advisers.labels") if t.s.labels else z


def label_voter(t, name="voter"):
    _, u, ends = t.ends()
    channels, traits = told(t.weights, *([u[:, s] for s in end] for end in ends.values()), t.y(name))
    h = relu(t.linear(f"{name}.traits", traits) + channels.reshape(t.n, -1) @ t.w[f"{name}.pairs"])
    trust = t.w[f"{name}.trust"] + h @ t.w[f"{name}.gate"]
    return t.linear(f"{name}.head", h) + np.einsum("ib,ibc->ic", trust, channels)


def leaning(t):
    p, y, means = softmax(label_voter(t), axis=1), t.y("voter"), normalize(t.weights, "l1")
    pairs, outside = y.T @ means @ y / (y.T @ means @ y).sum(), np.flatnonzero(~y.any(1))
    chance, leant = (pairs @ pairs).sum(), p.copy()
    for i in outside:
        leant[i] += max(0, (pairs.trace() - chance) / (1 - chance)) * means[i, outside] @ (p[outside] - p[i])
    return np.log(leant)


def filter_first(t):
    v = np.linalg.svd(t.x)[2][: t.s.components].T
    signs = np.sign((v * t.w["directions"]).sum(0))
    return t.mlp(piecewise(t) @ t.x @ (v * signs))


def knot_penalty(graph, settings, weights):
    """Equation 7."""
    total = 0
    for spaces in Terms(graph, settings, weights).spaces(("low", "high")):
        bins = [list(members) for _, members in groupby(spaces, key=lambda space: space[1])]
        for one, other in pairwise(bins):
            (p, _, x, _), (q, _, y, _) = one[-1], other[0]
            total += math.exp(-((x - y) ** 2)) * (polyval(x, p) - polyval(y, q)) ** 2
    return total


def chebyshev_series(a, alpha):
    """Σ_l α_l U_{K-l}(Ã)."""
    values, u = np.linalg.eigh(a)
    return u * sum(weight * eval_chebyu(j, values) for j, weight in enumerate(alpha[::-1])) @ u.T


def clenshaw_layers(a, start, alpha, weight, bias, lam, activation=True, horner=False):
    order, h = len(alpha) - 1, {-2: 0 * start, -1: 0 * start}
    for i in range(order + 1):
        s = (a @ h[i - 1] if horner else 2 * a @ h[i - 1] - h[i - 2]) + alpha[i] * start
        theta = min(1, math.log(lam / (i if i else order) + 1))
        h[i] = theta * (s @ weight[i] + bias[i]) + (1 - theta) * s
        if activation and i not in (order - 1, order):
            h[i] = relu(h[i])
    return h[order]


def clenshaw(t, **form):
    weights = (t.w[f"layers.{name}"] for name in ("alpha", "weight", "bias"))
    return t.linear(
        "head", relu(clenshaw_layers(t.a, relu(t.linear("first", t.x)), *weights, t.s.lam, **form))
    )


def clenshaw_series(t):
    return t.linear("head", relu(chebyshev_series(t.a, t.w["layers.alpha"]) @ relu(t.linear("first", t.x))))


def appnp(t):
    z = start = t.mlp(t.x)
    for _ in range(t.s.order):
        z = (1 - t.s.alpha) * t.a @ z + t.s.alpha * start
    return z


def bernnet(t):
    """On L's eigenvalues, since products of its high powers would cancel."""
    order, (values, u) = t.s.order, np.linalg.eigh(t.i - t.sym)
    terms = (
        theta * math.comb(order, k) * (2 - values) ** (order - k) * values**k
        for k, theta in enumerate(relu(t.w["theta"]))
    )
    return u * sum(terms) / 2**order @ u.T @ t.mlp(t.x)


def gcn_states(t, mean=False):
    states, a = [], normalize(t.weights, "l1") if mean else t.a
    for i in range(t.s.layers):
        h = relu(states[-1]) if states else t.x
        z = a @ h @ t.w[f"convs.{i}.lin.weight"].T + t.w[f"convs.{i}.bias"]
        z = z + h @ t.w[f"convs.{i}.own"] if t.s.residual else z
        states.append(t.norm(f"convs.{i}.norm", z) if t.s.batch_norm and i < t.s.layers - 1 else z)
    return states


def jumping(t):
    states = relu(np.array(gcn_states(t)))
    return t.linear("head", np.hstack(states) if t.s.jump == "cat" else states.max(0))


def gcnii(t):
    h = start = relu(t.linear("first", t.x))
    for i in range(t.s.layers):
        beta, w = math.log(t.s.lam / (i + 1) + 1), t.w[f"convs.{i}.weight1"]
        h = relu(((1 - t.s.alpha) * t.a @ h + t.s.alpha * start) @ ((1 - beta) * np.eye(len(w)) + beta * w))
    return t.linear("head", h)


def arma(t):
    total = 0
    for k in range(t.s.stacks):
        h = t.x
        for i in range(t.s.layers):
            w = t.w["conv.weight"][i - 1, k] if i else t.w["conv.init_weight"][k]
            h = relu(t.sym @ h @ w + t.x @ t.w["conv.root_weight"][i, k] + t.w["conv.bias"][i, k])
        total += h
    return total / t.s.stacks


def fagcn(t):
    h = start = relu(t.linear("first", t.x))
    for i in range(t.s.layers):
        own, other = (h @ t.w[f"convs.{i}.att_{side}.weight"][0] for side in "rl")
        h = t.s.eps * start + (np.tanh(own[:, None] + other) * t.sym) @ h
    return t.linear("head", h)


def supergat(t):
    def heads(name, x):
        for k, z in enumerate(np.split(x @ t.w[f"{name}.lin.weight"].T, t.s.heads, axis=1)):
            if t.s.attention == "sd":
                e = z @ z.T / math.sqrt(z.shape[1])
            else:
                e = ((z @ t.w[f"{name}.att_r"][0, k])[:, None] + z @ t.w[f"{name}.att_l"][0, k]) * expit(
                    z @ z.T
                )
            yield softmax(np.where(t.linked + t.i, np.maximum(e, 0.2 * e), -np.inf), axis=1) @ z

    h = np.hstack(list(heads("first", t.x))) + t.w["first.bias"]
    return np.mean(list(heads("second", np.where(h > 0, h, np.expm1(h)))), axis=0) + t.w["second.bias"]


def mixhop(t):
    h = t.x
    for i in range(t.s.layers):
        hops = [matrix_power(t.a, j) @ h @ t.w[f"convs.{i}.lins.{j}.weight"].T for j in range(t.s.order + 1)]
        h = relu(np.hstack(hops) + t.w[f"convs.{i}.bias"])
    return t.linear("head", h)


def h2gcn(t):
    two = normalised(1.0 * (sp.csgraph.shortest_path(sp.csr_array(t.linked), unweighted=True) == 2))
    rounds = [relu(t.linear("first", t.x))]
    for _ in range(t.s.layers):
        rounds.append(np.hstack([t.sym @ rounds[-1], two @ rounds[-1]]))
    return t.linear("head", np.hstack(rounds))


def adagnn(t):
    def filtered(h, phi):
        return h - (t.i - t.a) @ h @ np.diag(phi)

    h = relu(t.linear("first", filtered(t.x, 1 + t.w["first.delta"])))
    for i in range(t.s.layers - 2):
        h = filtered(h, t.w[f"phi.{i}"])
    return t.linear("last", filtered(h, 1 + t.w["last.delta"]))


def jacobi(t):
    values, u = np.linalg.eigh(t.sym)
    alpha = t.w["beta"][:, 0] * np.cumprod(np.r_[1, t.s.limit * np.tanh(t.w["eta"].ravel())])[:, None]
    terms = np.stack([eval_jacobi(k, t.s.a, t.s.b, values) for k in range(t.s.order + 1)])
    return u @ (terms.T @ alpha * (u.T @ t.linear("mlp", t.x)))


def linkx(t):
    links, own = t.weights / t.weights[t.weights > 0].mean() @ t.w["table"], t.linear("own", t.x)
    joined = relu(t.linear("mix", np.hstack([links, own])) + links + own)
    return t.linear("head", t.norm("norm", relu(t.linear("last", joined))))


def propagation(t):
    step = t.s.alpha * t.sym
    series = matrix_power(step, t.s.order) + (1 - t.s.alpha) * sum(
        matrix_power(step, j) for j in range(t.s.order)
    )
    return np.exp(t.w["sharpness"]) * np.log(normalize(series @ t.y("labels"), "l1") + 0.01)


EQUATIONS = {
    "ppgnn-labels": leaning,
    "sage": lambda t: gcn_states(t, mean=True)[-1],
    "jacobi": jacobi,
    "linkx": linkx,
    "label-propagation": propagation,
    "ppgnn": ppgnn,
    "ppgnn-plus": plus,
    "ppgnn-low": partial(ppgnn, ends=["low"], gpr=False),
    "ppgnn-high": partial(ppgnn, ends=["high"], gpr=False),
    "ppgnn-gpr-low": partial(ppgnn, ends=["low"]),
    "ppgnn-gpr-high": partial(ppgnn, ends=["high"]),
    "ppgnn-linear": lambda t: piecewise(t) @ t.linear("mlp", t.x),
    "ppgnn-filter-first": filter_first,
    "clenshaw": clenshaw,
    "clenshaw-no-act": partial(clenshaw, activation=False),
    "clenshaw-no-act-no-w": clenshaw_series,
    "horner": partial(clenshaw, horner=True),
    "lr": lambda t: t.linear("mlp", t.x),
    "mlp": lambda t: t.mlp(t.x),
    "gcn": lambda t: gcn_states(t)[-1],
    "sgc": lambda t: t.linear("mlp", matrix_power(t.a, t.s.order) @ t.x),
    "appnp": appnp,
    "gprgnn": lambda t: t.powers(t.w["gamma"]) @ t.mlp(t.x),
    "lgc": lambda t: t.powers(t.w["gamma"]) @ t.linear("mlp", t.x),
    "bernnet": bernnet,
    "gfir": lambda t: sum(matrix_power(t.a, k) @ t.x @ t.w["weight"][:, k] for k in range(t.s.order + 1)),
    "gcnii": gcnii,
    "arma": arma,
    "fagcn": fagcn,
    "supergat": supergat,
    "mixhop": mixhop,
    "gcn-jk": jumping,
    "h2gcn": h2gcn,
    "adagnn": adagnn,
}


def expected_logits(name, graph, settings, weights):
    return EQUATIONS[name](Terms(graph, settings, weights))
