"""Where one end's cut falls, and how exact its pairs must be, given the values known so far."""

from dataclasses import dataclass

import numpy as np

from eigen_service.linalg.pairs import descending
from eigen_storage.records.spectrum import SMALLEST_BOUND, residual_bound

GUARDS = 8


@dataclass(frozen=True, eq=False)
class Goal:
    """The k + 1 largest values of the whole graph, seen from one component. The last marks the cut."""

    k: int
    tol: float
    rivals: np.ndarray
    """The values known from everywhere else, descending."""

    def joined(self, *values: np.ndarray) -> Goal:
        return Goal(self.k, self.tol, descending(self.rivals, *values))

    @property
    def cut(self) -> float:
        """The first value past the k kept. More values can only raise it."""
        return float(self.rivals[self.k]) if len(self.rivals) > self.k else -np.inf

    def wanted(self, values: np.ndarray, bound: float) -> int:
        """How many of these descending values to converge: those that make the cut, and guards.

        Guards leave a gap behind the cut, which shortens the probe. Rivals win ties, being known already.
        """
        ahead = np.searchsorted(-self.rivals, -values + bound / 2)
        kept = int(np.count_nonzero(np.arange(len(values)) + ahead <= self.k))
        return kept + GUARDS + kept // 64

    def bound(self, horizon: float = -np.inf) -> float:
        """The residual bound, if no value above `horizon` is missing from the rivals."""
        first, past = self.rivals[0], self.rivals[self.k :]
        different = past[past < first - SMALLEST_BOUND].max(initial=horizon)
        return residual_bound(self.tol, first - different)

    def bound_with(self, values: np.ndarray, guess: float) -> float:
        """The residual bound, given a component's first values; or the guess, if they stop too soon."""
        known, horizon = self.joined(values), values.min(initial=np.inf)
        return known.bound(horizon) if horizon <= known.cut + guess else guess
