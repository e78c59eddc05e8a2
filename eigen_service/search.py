"""The loop that every iterative solver runs in: solve, measure, probe, and solve again for what is missing.

Small residuals do not show that a set of pairs is the largest. Krylov methods skip copies of repeated
values and still converge, so an end is finished only when the probe finds nothing above its cut.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp

from eigen_service import memory, solvers
from eigen_service.certificate import Residuals, nothing_above
from eigen_service.cores import all_cores
from eigen_service.goal import Goal
from eigen_service.operator import FLOAT64, SIGN, EndOperator, precision
from eigen_service.pairs import Pairs, values_of
from eigen_service.panels.kernels import kernels_for
from eigen_service.panels.layout import WIDTH, Stacked, stack_of
from eigen_service.plan import make_plan
from eigen_service.request import Request
from eigen_service.shift_invert import BYTES_PER_NODE
from eigen_service.solvers.base import Problem
from eigen_service.workspace import Workspace
from storage.errors import SolverError
from storage.spectrum import Side
from storage.terminal import progress

import os, time


def dbg(*a):
    if os.environ.get("DBG"):
        print(f"t={time.time() % 1000:.2f}", *a)


HEADROOM = 0.9
"""The share of the bound that a residual may use before its vector is rounded for the store."""
WORK_PANELS = 6
SMALLEST_BASIS = 8 * WIDTH


@dataclass(frozen=True)
class Findings:
    """Pairs of one end of one component, and how far they are known to be all there are."""

    batches: tuple[Pairs, ...] = ()
    threshold: float = np.inf
    """No other eigenvalue lies above this."""
    solvers: tuple[str, ...] = ()
    fallbacks: tuple[str, ...] = ()

    @property
    def values(self) -> np.ndarray:
        return values_of(self.batches)

    def settle(self, cut: float, bound: float) -> bool:
        """Whether they are complete and exact enough for an end with this cut and bound."""
        exact = all(pairs.residuals.max() <= HEADROOM * bound for pairs in self.batches)
        return exact and self.threshold <= cut + bound


@dataclass(frozen=True, eq=False)
class Assignment:
    """One end of one large component: all that a worker needs to search it."""

    matrix: sp.csr_array
    leading: np.ndarray
    side: Side
    goal: Goal
    request: Request
    resident: int
    """The bytes that the job holds apart from vectors."""
    workspace: Workspace
    earlier: Findings = Findings()
    bound: float = np.inf
    """A residual bound that other components have made necessary."""
    excluded: tuple[Pairs, ...] = ()
    """Pairs that the other end has taken."""


def search(assignment: Assignment) -> Findings:
    """Run the loop with each solver of the chain, until one of them is certified."""
    earlier, chain = assignment.earlier, solvers.chain(assignment.request)
    label = f"{assignment.side.capitalize()} of {assignment.matrix.shape[0]:,} nodes"
    with all_cores(), progress(label, total=1) as report:
        for name, following in zip(chain, (*chain[1:], None), strict=True):
            try:
                findings = _Search(assignment, name, report).run()
                return replace(findings, solvers=(*earlier.solvers, name), fallbacks=earlier.fallbacks)
            except SolverError as error:
                note = f"{name} gave up on the {assignment.side} end: {error}."
                earlier = replace(earlier, fallbacks=(*earlier.fallbacks, f"{note} Trying {following}."))
    raise SolverError(" ".join([*earlier.fallbacks[:-1], note, "Nothing was stored."]))


class _Search:
    def __init__(self, assignment: Assignment, solver: str, report: Callable[[float], None]) -> None:
        self.assignment, self.solve, self.report = assignment, solvers.load(solver), report
        self.goal, self.workspace = assignment.goal, assignment.workspace
        self.residuals = Residuals(assignment.matrix)
        request, sign, size = assignment.request, SIGN[assignment.side], assignment.matrix.shape[0]
        self.memory = memory.budget(request.memory)
        self.held = assignment.resident

        leading = Stacked(stack_of(assignment.leading[:, None], FLOAT64), 1)
        self.fixed = [
            Pairs(leading, np.zeros(1, int), np.full(1, sign), np.zeros(1)),
            *(replace(pairs, values=-pairs.values) for pairs in assignment.excluded),
        ]
        rng = np.random.default_rng([size, sign + 1, len(assignment.earlier.solvers)])
        self.operator = EndOperator(assignment.matrix, sign, precision(1), kernels_for(request.device), rng)
        self.operator.lock(self.fixed)
        factors = BYTES_PER_NODE * size
        may_factorise = (
            solver == "block" and request.device == "cpu" and self.held + 2 * factors < self.memory
        )
        dbg("start")
        self.plan = make_plan(self.operator, self.goal, may_factorise)
        dbg("planned")

        self.found = list(assignment.earlier.batches) or [
            self._measure(vectors).where(columns) for vectors, columns in self.workspace.recall()
        ]
        self.setbacks = 0
        """Rounds that found nothing of use, or pairs that were less exact than their solver thought."""

    def run(self) -> Findings:
        gained = 0
        while True:
            cut, bound = self._tidy()
            values = values_of(self.found)
            if self._passes(cut, bound):
                transform = self.plan.for_probe(self.operator, values, cut + bound, bound)
                dbg("probe", cut, bound, len(values), getattr(transform, "degree", 0))
                if nothing_above(cut + bound, self.operator, transform):
                    dbg("proved")
                    return Findings(tuple(self.found), cut + bound)
            if self.setbacks > 4:
                raise SolverError(
                    f"it could not find all values above {cut:.6g} to a residual of {bound:.1e}"
                )

            count = max(self.plan.count - len(values), min(2 * gained, self.plan.count // 4), WIDTH // 2)
            new = self._measure(self.workspace.keep(self.solve(self._problem(values, count, bound))))
            exact = new.residuals <= HEADROOM * bound
            gained = int(np.count_nonzero(exact & (new.values > cut + bound)))
            dbg(
                "solved",
                len(new),
                "gained",
                gained,
                "inexact",
                (~exact).sum(),
                new.residuals.max(initial=0),
                new.values[[0, -1]] if len(new) else 0,
            )
            self.setbacks += not exact.all() or (not gained and (len(values) > 0 or not len(new)))
            self.found.append(new.where(exact))

    def _passes(self, cut: float, margin: float) -> bool:
        """Whether the pairs found reach down to the cut."""
        return bool(values_of(self.found).min(initial=np.inf) <= cut + margin)

    def _tidy(self) -> tuple[float, float]:
        """Drop pairs that are too coarse or far past the cut, lock and record the rest; return the cut and
        the bound."""
        values = values_of(self.found)
        known = self.goal.joined(values)
        bound = known.bound(values[-1]) if self._passes(known.cut, self.plan.bound) else self.plan.bound
        bound = min(bound, self.assignment.bound)

        dtype = FLOAT64 if self.setbacks > 1 else precision(min(bound, self.plan.bound))
        if dtype.itemsize > self.operator.dtype.itemsize:
            self.operator = self.operator.in_precision(dtype)
        floor = values[: self.goal.wanted(values, bound) + 2 * WIDTH].min(initial=np.inf)
        found = [
            pairs.where((pairs.residuals <= HEADROOM * bound) & (pairs.values >= floor))
            for pairs in self.found
            if pairs.vectors.dtype.itemsize >= self.operator.dtype.itemsize
        ]
        self.found = [pairs for pairs in found if len(pairs)]
        self.workspace.record((pairs.vectors, pairs.columns) for pairs in self.found)
        self.operator.lock([*self.fixed, *self.found])
        return self.goal.joined(values_of(self.found)).cut, bound

    def _problem(self, values: np.ndarray, count: int, bound: float) -> Problem:
        """Ask for `count` more pairs, or for an equal part of them if their basis would not fit."""
        operator, request = self.operator, self.assignment.request
        vector = operator.size * operator.dtype.itemsize
        locked = sum(pairs.vectors.columns for pairs in operator.locked)
        capacity = int((self.memory - self.held) / vector) - locked - WORK_PANELS * WIDTH
        if not request.ranks:
            needed = self.memory + (SMALLEST_BASIS - capacity) * vector
            memory.require(
                needed, self.memory, f"The {self.assignment.side} end", "Lower --k or raise --memory."
            )
        capacity = min(operator.room, operator.room if request.ranks else capacity)
        parts = -(-count // max(int(capacity / 2.2), WIDTH))
        count = -(-count // parts)
        # A filter that reaches too few values starves the solver, so it widens after each setback.
        transform = self.plan.for_solver(operator, values, count + 2 * WIDTH * (2**self.setbacks - 1), 0)
        return Problem(
            operator=operator,
            transform=transform,
            goal=self.goal.joined(values),
            count=count,
            limit=count if parts > 1 else count + count // 4 + 2 * WIDTH,
            bound=HEADROOM * bound / 4**self.setbacks,
            capacity=capacity,
            request=request,
            workspace=self.workspace,
            report=lambda converged: self.report(min((len(values) + converged) / self.plan.count, 1)),
        )

    def _measure(self, vectors: Stacked) -> Pairs:
        measured = [
            self.residuals.rayleigh(panel, min(WIDTH, vectors.columns - first))
            for first, panel in zip(range(0, vectors.columns, WIDTH), vectors.open(), strict=False)
        ]
        values, residuals = np.hstack([np.empty((2, 0)), *measured])
        return Pairs(vectors, np.arange(vectors.columns), self.operator.sign * values, residuals)
