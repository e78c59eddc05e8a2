"""Spectral transforms B = f(A), which keep the eigenvectors and spread out the largest values."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from eigen_service.linalg.kernels import Array
from eigen_service.linalg.operator import EndOperator


class Transform(Protocol):
    """A function f that increases above some point, and below it stays under its value there."""

    @property
    def floor(self) -> float:
        """The θ below which Ritz pairs of B are of no use."""

    def __call__(self, value: float) -> float:
        """θ = f(λ), where f increases."""

    def inverse(self, theta: np.ndarray) -> np.ndarray:
        """The λ of each θ. A θ that tells nothing about its λ gives the point where f starts to increase."""

    def residual_ratio(self, theta: np.ndarray) -> np.ndarray:
        """For a Ritz pair (θ, x) of B with residual r: about the residual of Bx/θ under A, over ‖r‖."""

    def apply(self, operator: EndOperator, x: Array, out: Array, scratch: Array) -> None:
        """out = f(A)·x, on stacks of at most `kernels.strip` panels."""


@dataclass(frozen=True)
class Chebyshev:
    """The polynomial that grows fastest above `cut` while it stays within ±1 on [low, cut].

    The degree is odd, so a value below `low` goes below -1 and is never taken for a large one.
    """

    low: float
    cut: float
    degree: int
    floor = 1.01

    @classmethod
    def within(cls, low: float, cut: float, degree: float, *limits: tuple[float, float]) -> Chebyshev:
        """The highest degree up to `degree` that keeps f(λ) ≤ gain for each (λ, gain) of `limits`."""
        line = cls(min(low, cut - 0.1), cut, 1)
        for value, gain in limits:
            degree = min(degree, line.degree_for(value, gain))
        return cls(line.low, cut, max(int(degree - 1) // 2 * 2 + 1, 1))

    @property
    def scale(self) -> float:
        return 2 / (self.cut - self.low)

    @property
    def shift(self) -> float:
        """x = scale·λ + shift maps [low, cut] to [-1, 1]."""
        return 1 - self.scale * self.cut

    def degree_for(self, value: float, gain: float) -> float:
        """The degree at which f(value) would be `gain`."""
        return float(np.arccosh(max(gain, 1)) / max(self.angle(value), 1e-9))

    def angle(self, value: float) -> float:
        """f(value) = cosh(degree·angle) above the cut."""
        return float(np.arccosh(max(self.scale * value + self.shift, 1)))

    def __call__(self, value: float) -> float:
        return float(np.cosh(self.degree * self.angle(value)))

    def inverse(self, theta: np.ndarray) -> np.ndarray:
        return (np.cosh(np.arccosh(np.maximum(theta, 1)) / self.degree) - self.shift) / self.scale

    def residual_ratio(self, theta: np.ndarray) -> np.ndarray:
        # The error is B(B - θ)⁻¹r/θ. In the damped interval f is distributed like a cosine; above it, f is
        # convex.
        theta = np.maximum(theta, 1 + 1e-6)
        values = self.inverse(theta)
        damped = (values - (self.low + self.cut) / 2) * (theta / (theta**2 - 1) ** 1.5) ** 0.5 / theta
        return np.hypot(damped, (values - self.cut) / (theta - 1))

    def apply(self, operator: EndOperator, x: Array, out: Array, scratch: Array) -> None:
        # T₁ = Lx and Tⱼ₊₁ = 2L·Tⱼ - Tⱼ₋₁, with odd terms in `out` and even ones in `scratch`.
        a, b = self.scale, self.shift
        operator.recur(x, x, out, a, b, 0)
        for step in range(self.degree // 2):
            operator.recur(out, scratch if step else x, scratch, 2 * a, 2 * b, -1)
            operator.recur(scratch, out, out, 2 * a, 2 * b, -1)

    def on_vector(self, product: Callable[[np.ndarray], np.ndarray], x: np.ndarray) -> np.ndarray:
        """f(A)·x for solvers that bring their own product with A."""
        previous, current = x, self.scale * product(x) + self.shift * x
        for _ in range(self.degree - 1):
            previous, current = (
                current,
                2 * self.scale * product(current) + 2 * self.shift * current - previous,
            )
        return current


IDENTITY = Chebyshev(-1, 1, 1)
