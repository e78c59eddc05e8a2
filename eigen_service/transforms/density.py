"""Where the eigenvalues lie, by stochastic Lanczos quadrature. It steers the search and proves nothing."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np
from scipy.linalg import eigh_tridiagonal

from eigen_service.linalg.operator import EndOperator
from eigen_service.transforms.filters import IDENTITY, Transform
from eigen_service.transforms.lanczos import lanczos


@dataclass(frozen=True, eq=False)
class Density:
    """About `ranks[i]` eigenvalues lie above `values[i]`. Values descend and ranks rise."""

    values: np.ndarray
    ranks: np.ndarray
    node_ranks: np.ndarray
    """The mean rank of each quadrature node. Between nodes the estimate is an interpolation."""

    @property
    def steps(self) -> int:
        return len(self.node_ranks)

    def value(self, rank: float | np.ndarray) -> np.ndarray:
        return np.interp(rank, self.ranks, self.values)

    def rank(self, value: float) -> float:
        return float(np.interp(-value, -self.values, self.ranks))

    def resolves(self, rank: float) -> bool:
        """Whether enough nodes lie above that rank to trust its value."""
        return self.node_ranks[2] <= rank


def densities(operator: EndOperator, transform: Transform = IDENTITY, steps: int = 24) -> Iterator[Density]:
    """Ever finer estimates for P·f(A)·P, the first from `steps` products and each from a third more."""
    recurrence = lanczos(operator, transform, operator.random())
    coefficients: list[tuple[np.ndarray, np.ndarray]] = []
    while True:
        coefficients += islice(recurrence, steps - len(coefficients))
        yield _quadrature(np.array(coefficients), operator.room)
        steps += steps // 3


def _quadrature(coefficients: np.ndarray, dimension: int) -> Density:
    curves = []
    for alpha, beta in coefficients.T:
        nodes, vectors = eigh_tridiagonal(alpha, beta[:-1])
        weights = dimension * vectors[0, ::-1] ** 2
        # Half of a node's weight lies on either side of it (Chebyshev, Markov and Stieltjes).
        curves.append((nodes[::-1], np.cumsum(weights) - weights / 2 + 1e-9))
    values = np.unique(np.concatenate([nodes for nodes, _ in curves]))[::-1]
    # Counts grow about exponentially from an end inwards, so it is their logarithms that are interpolated.
    logs = [np.interp(-values, -nodes, np.log(above), -np.inf, np.log(dimension)) for nodes, above in curves]
    ranks = np.exp(logs).mean(axis=0)
    return Density(values, ranks, np.mean([above for _, above in curves], axis=0))
