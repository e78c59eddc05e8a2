"""Choosing the transform for one end of one component, from an estimate of its spectrum."""

from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from eigen_service.linalg.layout import WIDTH
from eigen_service.linalg.operator import FLOAT64, EndOperator, precision
from eigen_service.linalg.pairs import values_of
from eigen_service.transforms import costs
from eigen_service.transforms.density import Density, densities
from eigen_service.transforms.elimination import BYTES_PER_ENTRY, Elimination, cheap_elimination
from eigen_service.transforms.filters import Chebyshev, Transform
from eigen_service.transforms.goal import Goal
from eigen_service.transforms.shift_invert import ShiftInvert
from eigen_storage.records.spectrum import SMALLEST_BOUND

CROWDED_STEPS = 100
"""An end that so many Lanczos steps would not resolve may be worth a factorisation."""
PRODUCTS_PER_STEP = 8
"""A filter makes about so many products for each Lanczos step that it took to resolve the end."""
MOST_STEPS = 1400
HIGHEST_DEGREE = 1001


class Plan(Protocol):
    @property
    def count(self) -> int:
        """How many pairs the goal is expected to want."""

    @property
    def bound(self) -> float:
        """The residual bound that is expected."""

    @property
    def held(self) -> int:
        """The bytes that its transforms keep."""

    def for_solver(
        self, operator: EndOperator, found: np.ndarray, count: int, caution: int
    ) -> tuple[Transform, int]:
        """A transform for the next `count` pairs behind the locked values `found`, and the basis size that
        they are likely to need. Each step of `caution` trades speed for a safer transform."""

    def for_probe(
        self, operator: EndOperator, found: np.ndarray, threshold: float, bound: float
    ) -> Transform:
        """A transform for the proof that only the values `found` lie above the threshold."""


def make_plan(operator: EndOperator, goal: Goal, spare: float) -> Plan:
    """Refine the density until it resolves the end, or turn to shift-invert where that takes long.

    `spare` is the memory for a factorisation, or 0 if the solver cannot use one.
    """
    due = 40 if operator.sign > 0 else 80  # the bottom takes several factorisations, so it waits longer
    floor = min(goal.tol, SMALLEST_BOUND)
    for density in densities(operator, steps=int(np.clip(goal.k // 6, 24, 96))):
        expected = density.value(np.arange(goal.k + 1) + 0.5)
        bound = goal.joined(expected).bound()
        bound = bound if bound >= goal.tol else max(0.7 * bound, floor)
        count = goal.wanted(expected, bound)
        if density.resolves(_reach(count)) or density.steps >= MOST_STEPS:
            break
        # On a planar graph, the rank that is resolved falls with the square of the steps.
        crowded = not density.resolves(_reach(count) * (CROWDED_STEPS / density.steps) ** 2)
        if spare > 0 and crowded and density.steps >= due:
            if elimination := cheap_elimination(operator.matrix, PRODUCTS_PER_STEP * density.steps, spare):
                shift = closest_shift(operator, elimination, density.values[0], _reach(count))
                return InversePlan(shift, count, floor)
            due = 2 * density.steps
    return FilterPlan(density, count, bound)


def _reach(count: float) -> float:
    """How many eigenvalues a filter should amplify for `count` of them to converge."""
    return 1.3 * count + 5 * WIDTH


@dataclass(frozen=True, eq=False)
class FilterPlan:
    density: Density
    count: int
    bound: float
    held = 0

    def for_solver(
        self, operator: EndOperator, found: np.ndarray, count: int, caution: int
    ) -> tuple[Chebyshev, int]:
        density = self.density
        top, low = density.values[0], density.values[-1]
        behind = density.rank(found[-1]) if len(found) else 0
        last, cut = density.value(behind + np.array([count, _reach(count) * 1.5**caution]))
        last = found.min(initial=last)
        # In a large eigenspace both ranks have the same value, and the filter must start below it.
        span = max(top - low, 0.5)
        cut = min(cut, last - 0.02 * (top - last) - span / density.steps**2)
        low = max(low - 0.02 * span, -1)

        # Rounding errors grow with the gain of the first value sought, and the errors of the locked vectors
        # with theirs, on whichever side of the damped interval they lie.
        locked = values_of(operator.locked)
        first_gain = min(100 * self.bound / np.finfo(operator.dtype).eps, 1e6) / 8**caution
        outermost = max(top, locked[0], cut + low - locked[-1])
        limits = (found.min(initial=top), first_gain), (outermost, 1 / self.bound / 8**caution)
        sharpest = Chebyshev.within(low, cut, HIGHEST_DEGREE, *limits)

        degrees = np.arange(1, sharpest.degree + 1, 2)
        bases = costs.expected_basis(count, np.cosh(degrees * sharpest.angle(last)), self.bound)
        best = np.argmin(costs.solve(operator, count, degrees, bases))
        return replace(sharpest, degree=int(degrees[best])), int(bases[best])

    def seconds(self, operator: EndOperator, count: int) -> float:
        """About how long the processor would take to find so many pairs."""
        transform, basis = self.for_solver(operator, np.empty(0), count, 0)
        work = costs.solve(operator, count, np.array(transform.degree), np.array(float(basis)))
        return costs.seconds(float(work), precision(self.bound))

    def for_probe(
        self, operator: EndOperator, found: np.ndarray, threshold: float, bound: float
    ) -> Chebyshev:
        return costs.probe_filter(operator, found[-1], threshold, bound)


@dataclass(frozen=True, eq=False)
class InversePlan:
    transform: ShiftInvert
    count: int
    bound: float = SMALLEST_BOUND
    """Only the values themselves tell the real one."""

    @property
    def held(self) -> int:
        return BYTES_PER_ENTRY * len(self.transform.values) + self.transform.core.nbytes

    def for_solver(
        self, operator: EndOperator, found: np.ndarray, count: int, caution: int
    ) -> tuple[ShiftInvert, int]:
        return self.transform, int(1.6 * count) + 5 * costs.block_width(count)

    def for_probe(
        self, operator: EndOperator, found: np.ndarray, threshold: float, bound: float
    ) -> ShiftInvert:
        return self.transform


def closest_shift(
    operator: EndOperator, elimination: Elimination, estimate: float, reach: float
) -> ShiftInvert:
    """Shift-invert from just outside the spectrum, whose largest unlocked value is at least `estimate`.

    The top ends at 1. At the bottom each factorisation locates the end better, until the shift is about as
    close to it as the wanted values are.
    """
    if operator.sign > 0:
        estimate, margin = 1, 1e-8
    else:
        operator, margin = operator.moved(FLOAT64), 1e-3
    while True:
        transform = ShiftInvert.at(estimate + margin, operator, elimination)
        if transform is None:
            estimate, margin = estimate + margin, 4 * margin
            continue
        if margin <= 1e-8 or (density := next(densities(operator, transform, 12))).resolves(reach):
            return transform
        estimate = float(transform.inverse(density.values[:1])[0])
        margin = max((transform.sigma - estimate) / 50, 1e-8)
