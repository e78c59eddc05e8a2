"""The two ends of a spectrum, and the rules that say how exact they are."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, Protocol

import numpy as np

from eigen_storage.records.graph import Operator

Side = Literal["top", "bottom"]
Sides = tuple[Side, ...]
SIDES: Sides = ("top", "bottom")

SMALLEST_BOUND = 1e-9
SMALLEST_SHARE = 1e-12
"""Of an operator's scale: the smallest residual that float64 reaches, whatever the tolerance."""


class Vectors(Protocol):
    """An (n, k) matrix that is read in tiles, so that it need not fit in memory. An array is one."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> np.dtype: ...

    def __getitem__(self, tile: tuple[slice, slice], /) -> np.ndarray: ...


@dataclass(frozen=True, eq=False)
class End:
    """Eigenpairs from the outside in: descending at the top, ascending at the bottom."""

    values: np.ndarray
    """(k,) float64."""
    vectors: Vectors
    """(n, k) float32, or float64 where the bound needs it."""
    residuals: np.ndarray
    """(k,) float64 norms of Ãu - λu."""
    bound: float
    """No residual is larger, and values no further apart are one eigenspace."""
    next_value: float | None
    """The first eigenvalue past the cut, which may repeat the last one. None if this end holds all n."""

    @staticmethod
    def of(ranked: np.ndarray, vectors: Vectors, residuals: np.ndarray, bound: float) -> End:
        """The end with these vectors. `ranked` are their values, followed by any that are known beyond."""
        k = vectors.shape[1]
        return End(
            ranked[:k].copy(), vectors, residuals, bound, float(ranked[k]) if k < len(ranked) else None
        )

    @property
    def known_values(self) -> np.ndarray:
        """Its values, and the next one if there is one."""
        return np.append(self.values, [] if self.next_value is None else self.next_value)


@dataclass(frozen=True)
class Certificate:
    """What was checked, beside the residuals that each end carries."""

    orthogonality: float
    """No entry of |UᵀU - I|, over the vectors of both ends, is larger."""
    miss_probability: float
    """A bound on the chance that an eigenvalue more than the residual bound beyond a cut is absent."""


@dataclass(frozen=True, eq=False)
class Spectrum:
    """The certified answer to a request for `k` pairs per end."""

    operator: Operator
    k: int
    tol: float
    top: End
    bottom: End
    certificate: Certificate
    solvers: tuple[str, ...]
    """The names of the solvers that ran."""
    sides: Sides = SIDES
    """The ends that were asked for. Any other holds no pairs, and says nothing of the graph."""

    @staticmethod
    def of(
        operator: Operator,
        k: int,
        tol: float,
        ends: Mapping[Side, End],
        certificate: Certificate,
        solvers: tuple[str, ...],
    ) -> Spectrum:
        """A spectrum of one end or both."""
        nodes = next(iter(ends.values())).vectors.shape[0]
        unasked = End(np.empty(0), np.empty((nodes, 0), np.float32), np.empty(0), tol, None)
        top, bottom = (ends.get(side, unasked) for side in SIDES)
        return Spectrum(operator, k, tol, top, bottom, certificate, solvers, tuple(ends))

    @property
    def ends(self) -> dict[Side, End]:
        return {side: getattr(self, side) for side in self.sides}


def end_sizes(nodes: int, k: int, sides: Sides = SIDES) -> dict[Side, int]:
    """How many pairs each end gets: k, or half of the spectrum each where two ends would overlap."""
    if len(sides) == 1:
        return {sides[0]: min(k, nodes)}
    return {"top": min(k, (nodes + 1) // 2), "bottom": min(k, nodes // 2)}


def scaled_tol(tol: float, scale: Any) -> Any:
    """The tolerance in force for a Laplacian with this largest degree. It shrinks with small weights, which
    would otherwise let any vector pass, and grows where large ones put it out of reach."""
    return np.maximum(tol * np.minimum(scale, 1), SMALLEST_SHARE * scale)


def residual_bound(tol: float, width: float, scale: float = 1) -> float:
    """The residual that an end must reach, given the distance `width` from its first value to the first
    different value past the cut. A fixed tolerance would pass mixtures of neighbours on a crowded end."""
    return min(tol, max(1e-3 * width, SMALLEST_BOUND * scale))


def sign_reference(nodes: int) -> np.ndarray:
    """An (n, 1) vector, with which every eigenvector is given a positive product.

    Unlike the sign of its largest entry, that does not hang on rounding errors when the graph is symmetric.
    """
    return np.random.default_rng(0).random((nodes, 1))


def eigenspaces(values: np.ndarray, bound: float) -> np.ndarray:
    """Where each eigenspace starts among sorted values, followed by their count.

    Neighbours no further apart than `bound` share an eigenspace.

    >>> eigenspaces(np.array([1.0, 1.0, 0.5, 0.2, 0.2]), 1e-5).tolist()
    [0, 2, 3, 5]
    """
    starts = np.flatnonzero(np.abs(np.diff(values, prepend=np.inf)) > bound)
    return np.append(starts, len(values))
