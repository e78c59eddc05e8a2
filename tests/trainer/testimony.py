"""The label voter's evidence the slow way: each node's label is erased, and all is done again."""

import numpy as np
from sklearn.preprocessing import normalize


def gaussians(x, count):
    return np.exp(-((x[:, None] * (count - 1) / max(x.max(), 1) - np.arange(count)) ** 2))


def rooted(shares, prior, floor=0):
    return 4 * (np.sqrt(np.maximum(shares, 0) + floor) - np.sqrt(prior + floor))


def unit(rows):
    squares = (rows**2).sum(1, keepdims=True)
    return rows / np.sqrt(squares + 1e-6 * squares.mean())


def ranks(spaces):
    sizes = np.array([u.shape[1] for u in spaces])
    return np.cumsum(sizes) - (sizes - 1) / 2


def hops(a):
    a = a / a[a > 0].mean()
    inverse = 1 / np.maximum(a.sum(1), 1)
    quiet, doubts = 3 * np.sqrt(inverse), np.array([[1], [0.25], [1], [0.25], [0.25]])
    walks = np.stack([a, a * quiet, a @ a, a * inverse @ a, a * inverse @ a * quiet], 1)

    def tell(i, y, prior):
        totals = (counts := walks[i] @ y).sum(1, keepdims=True)
        traits = np.r_[gaussians(np.log1p(a.sum(1)), 8)[i], np.log1p(totals[:, 0]) / 3]
        return rooted((counts + doubts * prior) / (totals + doubts), prior), traits

    return tell


def bands(spaces, density):
    """`spaces` are the eigenspaces of one end, from the outside in."""
    if not spaces:
        return lambda i, y, prior: (np.zeros((6, len(prior))), np.zeros(6))
    g = gaussians(np.log(ranks(spaces)), 6)
    kernels = np.einsum("sb,sij->ibj", g, np.stack([u @ u.T for u in spaces]))
    own, energy = np.einsum("ibi->ib", kernels), (kernels**2).sum(2)
    logs = np.log(own / own.mean(0) + 1e-4)

    def tell(i, y, prior):
        sums = kernels[i] @ (y - y.sum(1, keepdims=True) * prior)
        noise = (sums**2).mean(1) + density * (energy[i] + 1e-3 * energy.mean(0))
        return sums / np.sqrt(noise)[:, None], (logs[i] - logs.mean(0)) / (logs.std(0) + 0.1)

    return tell


def ridge(a, spaces):
    few = [
        u
        for u, size in zip(spaces, np.cumsum([u.shape[1] for u in spaces]), strict=True)
        if size <= len(a) // 16
    ]
    if not few:
        return lambda i, y, prior: (np.zeros((2, len(prior))), np.zeros(0))

    rows = unit(np.hstack(few))
    values, axes = np.linalg.eigh(rows.T @ rows)
    phi = unit(rows @ axes / np.sqrt(values / values.mean() + 1e-3))
    means = normalize(a / np.sqrt((a > 0).sum(1) + 1), "l1")

    def tell(i, y, prior):
        seen = y.any(1)
        gram = phi[seen].T @ phi[seen] + 0.3 * np.eye(phi.shape[1])
        fitted = phi @ np.linalg.solve(gram, phi[seen].T @ (y[seen] - prior))
        return rooted(np.stack([fitted[i], means[i] @ fitted]) + prior, prior, 0.003), np.zeros(0)

    return tell


def kernel_ridge(top, bottom):
    ranked = [pair for end in (top, bottom) for pair in zip(end, ranks(end), strict=True)]
    if not ranked:
        return lambda i, y, prior: (np.zeros((2, len(prior))), np.zeros(0))
    weights = (lambda rank: rank**-0.5, lambda rank: 1 / (1 + (rank / 100) ** 4))
    rows = [unit(np.hstack([u * weight(rank) for u, rank in ranked])) for weight in weights]
    return regressions([np.exp(3 * (each @ each.T - 1)) for each in rows], 0.1)


def neighbour_kernel(a):
    rows = normalize(a * (a > 0).sum(0) ** 0.7)
    return regressions([np.exp(5 * (rows @ rows.T - 1))], 0.02)


def regressions(kernels, strength):
    def tell(i, y, prior):
        seen = y.any(1)
        grams = (k[seen][:, seen] + strength * np.eye(seen.sum()) for k in kernels)
        fitted = [
            k[i, seen] @ np.linalg.solve(gram, y[seen] - prior)
            for k, gram in zip(kernels, grams, strict=True)
        ]
        return rooted(np.array(fitted) + prior, prior, 0.003), np.zeros(0)

    return tell


def told(a, top, bottom, y):
    """(n, channels, C) and (n, traits)."""
    witnesses, rows = [hops(a), bands(top, y.mean()), bands(bottom, y.mean()), ridge(a, top)], []
    witnesses += [kernel_ridge(top, bottom), neighbour_kernel(a)]
    for i in range(len(y)):
        others = y * (np.arange(len(y)) != i)[:, None]
        prior = (others.sum(0) + 1) / (others.sum() + y.shape[1])
        channels, traits = zip(*(tell(i, others, prior) for tell in witnesses), strict=True)
        rows.append((np.vstack(channels), np.hstack(traits)))
    return map(np.array, zip(*rows, strict=True))
