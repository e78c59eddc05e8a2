"""Choosing the transform for one end of one component, from an estimate of its spectrum."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from eigen_service.certificate import probe_filter
from eigen_service.density import Density, densities
from eigen_service.goal import Goal
from eigen_service.operator import EndOperator
from eigen_service.pairs import values_of
from eigen_service.panels.layout import WIDTH
from eigen_service.shift_invert import ShiftInvert, cheap_to_factorise
from eigen_service.transforms import Chebyshev, Transform
from storage.spectrum import SMALLEST_BOUND

import os

P = lambda n, d: float(os.environ.get(n, d))
CROWDED_STEPS = 54
"""An end that so many Lanczos steps cannot resolve is worth a factorisation."""
MOST_STEPS = 1400


class Plan(Protocol):
    @property
    def count(self) -> int:
        """How many pairs the goal is expected to want."""

    @property
    def bound(self) -> float:
        """The residual bound that is expected."""

    def for_solver(self, operator: EndOperator, found: np.ndarray, count: int, effort: float) -> Transform:
        """A transform for the next `count` pairs, behind the `found` values, which are locked.

        `effort` is the number of vectors that the solver orthogonalises against in the time of one product.
        """

    def for_probe(
        self, operator: EndOperator, found: np.ndarray, threshold: float, bound: float
    ) -> Transform:
        """A transform for the proof that only the `found` values lie above the threshold."""


def make_plan(operator: EndOperator, goal: Goal, may_factorise: bool) -> Plan:
    """Refine the density until it resolves the end, or turn to shift-invert where that takes long."""
    for density in densities(operator, steps=int(np.clip(goal.k // 5, 24, 128))):
        expected = density.value(np.arange(goal.k + 1) + 0.5)
        bound = goal.joined(expected).bound()
        bound = bound if bound >= goal.tol else max(0.7 * bound, SMALLEST_BOUND)
        count = goal.wanted(expected, bound)
        if density.resolves(_reach(count)) or density.steps >= MOST_STEPS:
            break
        if may_factorise and density.steps >= CROWDED_STEPS:
            if cheap_to_factorise(operator.matrix):
                return InversePlan(closest_shift(operator, density.values[0], _reach(count)), count)
            may_factorise = False
    return FilterPlan(density, count, bound)


def _reach(count: int) -> float:
    """How many eigenvalues a filter should amplify for `count` of them to converge."""
    return P("ALPHA", 1.3) * count + P("BETA", 3) * WIDTH


@dataclass(frozen=True, eq=False)
class FilterPlan:
    density: Density
    count: int
    bound: float

    def for_solver(self, operator: EndOperator, found: np.ndarray, count: int, effort: float) -> Chebyshev:
        density = self.density
        low, top = density.values[-1], density.values[0]
        behind = density.rank(found[-1]) if len(found) else 0
        last, cut = density.value(behind + np.array([count, _reach(count)]))
        last = min(last, found.min(initial=last))
        # In a large eigenspace both ranks have the same value, and the filter must start below it.
        cut = min(cut, last - 0.02 * (top - last) - (top - low) / density.steps**2)
        low = max(low - 0.02 * (top - low), -1)

        spare = min(self.bound / np.finfo(operator.dtype).eps, 1e4)
        locked_top = max(values_of(operator.locked)[0], top)
        limits = (top, P("AMP", 3) * spare), (locked_top, max(1 / self.bound, 10)), (last, P("GAIN", 3))
        f = Chebyshev.within(low, cut, P("DEG", 1000), *limits)
        if os.environ.get("DBG"):
            print(
                f" steps={density.steps} count={count} n={operator.size} {f} top={top:.5f} last={last:.5f}",
                [round(f.degree_for(*l)) for l in limits],
                operator.dtype,
            )
        return f

    def for_probe(
        self, operator: EndOperator, found: np.ndarray, threshold: float, bound: float
    ) -> Chebyshev:
        return probe_filter(operator.size, found[-1], threshold, values_of(operator.locked)[0], bound)


@dataclass(frozen=True, eq=False)
class InversePlan:
    transform: ShiftInvert
    count: int
    bound: float = SMALLEST_BOUND
    """It converges so fast that aiming at the smallest bound costs less than estimating the real one."""

    def for_solver(self, operator: EndOperator, found: np.ndarray, count: int, effort: float) -> ShiftInvert:
        return self.transform

    def for_probe(
        self, operator: EndOperator, found: np.ndarray, threshold: float, bound: float
    ) -> ShiftInvert:
        return self.transform


def closest_shift(operator: EndOperator, estimate: float, reach: float) -> ShiftInvert:
    """Shift-invert from just outside the spectrum, whose largest unlocked value is at least `estimate`.

    The top ends at 1. At the bottom each factorisation locates the end better, until the shift is about as
    close to it as the wanted values are.
    """
    if operator.sign > 0:
        estimate, margin = 1, 1e-8
    else:
        operator, margin = operator.in_precision(np.dtype(np.float64)), 1e-3
    while True:
        transform = ShiftInvert.at(estimate + margin, operator)
        if transform is None:
            estimate, margin = estimate + margin, 4 * margin
            continue
        if margin <= 1e-8 or (density := next(densities(operator, transform, 12))).resolves(reach):
            return transform
        estimate = float(transform.inverse(density.values[:1])[0])
        margin = max((transform.sigma - estimate) / 50, 1e-8)
