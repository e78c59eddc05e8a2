"""The loop that every iterative solver runs in: solve, measure, probe, and solve again for what is missing.

Small residuals do not show that a set of pairs is the largest. Krylov methods skip copies of repeated
values and still converge, so an end is finished only when the probe finds nothing above its cut.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, cast

import numpy as np
import scipy.sparse as sp

from eigen_service import solvers
from eigen_service.certify.certificate import Residuals, nothing_above
from eigen_service.certify.result import ORTHOGONALITY
from eigen_service.linalg.cpu import CPU
from eigen_service.linalg.kernels import Array, Kernels, one_column
from eigen_service.linalg.layout import WIDTH, Stacked
from eigen_service.linalg.operator import FLOAT32, FLOAT64, SIGN, EndOperator, precision
from eigen_service.linalg.pairs import Pairs, values_of
from eigen_service.linalg.workspace import Workspace
from eigen_service.pipeline.devices import Devices
from eigen_service.request import Request
from eigen_service.runtime import memory
from eigen_service.runtime.cores import all_cores
from eigen_service.solvers import journal
from eigen_service.solvers.base import Eigenproblem
from eigen_service.transforms.goal import Goal
from eigen_service.transforms.plan import FilterPlan, make_plan
from eigen_storage.console.terminal import progress
from eigen_storage.errors import SolverError
from eigen_storage.records.spectrum import Side
from eigen_storage.records.unit_form import UnitForm
from eigen_storage.system.machine import current_worker

if TYPE_CHECKING:
    from eigen_service.linalg.gpu import OnCard

HEADROOM = 0.9
"""The share of the bound that a residual may use before its vector is rounded for the store."""
SETBACKS = 5
WORK_VECTORS = 6 * WIDTH
SMALLEST_BASIS = 8 * WIDTH


@dataclass(frozen=True)
class FoundPairs:
    """Pairs of one end of one component, and how far they are known to be all there are."""

    batches: tuple[Pairs, ...]
    threshold: float
    """No other eigenvalue lies above this."""
    solver: str
    fallbacks: tuple[str, ...] = ()

    @property
    def values(self) -> np.ndarray:
        return values_of(self.batches)

    def suffice(self, cut: float, bound: float) -> bool:
        """Whether they are complete and exact enough for an end with this cut and bound."""
        exact = all(pairs.residuals.max() <= HEADROOM * bound for pairs in self.batches)
        return exact and self.threshold <= cut + bound


@dataclass(frozen=True, eq=False)
class Assignment:
    """One end of one large component: all that a worker needs to search it."""

    matrix: sp.csr_array
    leading: np.ndarray
    """(1, rows): its first eigenvector."""
    side: Side
    goal: Goal
    request: Request
    devices: Devices
    resident: int
    """The bytes that the job holds apart from vectors."""
    workspace: Workspace
    """Holds the pairs to start from, and gets those that are found."""
    round: int = 0
    """Later rounds draw other random vectors."""
    excluded: tuple[Pairs, ...] = ()
    """Pairs that the other end has taken."""
    scale: float = 1
    """That of the operator's unit form, for messages."""

    @property
    def name(self) -> Side:
        """What the caller calls this end."""
        return UnitForm(self.request.operator).side(self.side)


def search(assignment: Assignment) -> FoundPairs:
    """Run the loop with each solver of the chain, until one of them is certified."""
    chain, notes = solvers.chain(assignment.request), list[str]()
    label = f"{assignment.name.capitalize()} of {assignment.matrix.shape[0]:,} nodes"
    with assignment.workspace.exclusive(), all_cores(), progress(label, total=1) as report:
        for name in chain:
            try:
                found = assignment.devices.attempt(partial(_search, assignment, name, report))
                return replace(found, fallbacks=tuple(notes))
            except (SolverError, np.linalg.LinAlgError) as error:
                notes.append(f"{name} gave up on the {assignment.name} end: {error}.")
    raise SolverError(f"{' '.join(notes)} Nothing was stored.")


def _search(assignment: Assignment, solver: str, report: Callable[[float], None]) -> FoundPairs:
    devices = assignment.devices
    kernels = devices.first() if solver == "block" else CPU
    with kernels.running():
        state = _Search(assignment, solver, report, kernels)
    if solver == "block" and devices.chooses and isinstance(state.plan, FilterPlan):
        missing = max(state.plan.count - sum(map(len, state.found)), 1)
        kernels = devices.for_work(state.plan.seconds(state.operator, missing))
    with kernels.running():
        state.move_to(kernels)
        return state.run()


class _Search:
    """The state of the loop for one solver."""

    def __init__(
        self, assignment: Assignment, solver: str, report: Callable[[float], None], kernels: Kernels
    ) -> None:
        self.assignment, self.solver, self.report = assignment, solver, report
        self.goal, self.request, self.workspace = assignment.goal, assignment.request, assignment.workspace
        self.meter = Residuals(assignment.matrix, kernels)
        sign, size = SIGN[assignment.side], assignment.matrix.shape[0]
        self.memory: float = memory.budget(self.request.memory)
        self.held, self.remedy = assignment.resident, "Lower `k` or raise `memory`."
        self.started = time.monotonic()

        first = one_column(kernels, kernels.upload(assignment.leading, lasting=True)[0], FLOAT64)
        leading = kernels.collect(first, size, 1, FLOAT64)
        self.fixed = [
            Pairs(leading, np.zeros(1, int), np.full(1, sign), np.zeros(1)),
            *(replace(pairs, values=-pairs.values) for pairs in assignment.excluded),
        ]
        rng = np.random.default_rng([size, sign + 1, assignment.round])
        self.operator = EndOperator(assignment.matrix, sign, FLOAT32, kernels, rng)
        self.operator.lock(self.fixed)

        may_factorise = solver == "block" and kernels is CPU
        self.plan = make_plan(self.operator, self.goal, self.memory - self.held if may_factorise else 0)
        self.held += self.plan.held
        recalled = ((self._measure(vectors), columns) for vectors, columns in self.workspace.recall())
        self.found = [
            pairs.where(columns) for pairs, columns in recalled if np.isfinite(pairs.residuals).all()
        ]
        self.setbacks = 0
        """Rounds that found nothing of use, or pairs that were less exact than their solver thought."""

    def move_to(self, kernels: Kernels) -> None:
        """Go on with these kernels, in the memory that they have now."""
        if kernels is not self.operator.kernels:
            self.meter = Residuals(self.assignment.matrix, kernels)
            self.operator = self.operator.moved(self.operator.dtype, kernels)
        if (free := kernels.memory()) < self.memory:
            self.memory, self.remedy = free, "Lower `k`, or use `device='cpu'`."

    def run(self) -> FoundPairs:
        solve, gained = solvers.load(self.solver), 0
        while True:
            bound = self._bound(self.found)
            self._lock(bound)
            values = values_of(self.found)
            threshold = self.goal.joined(values).cut + bound
            if values.min(initial=np.inf) <= threshold:
                transform = self.plan.for_probe(self.operator, values, threshold, bound)
                if nothing_above(threshold, self.operator, transform):
                    return FoundPairs(tuple(self.found), threshold, self.solver)
            if self.setbacks == SETBACKS:
                residual = bound * self.assignment.scale
                raise SolverError(
                    f"it could not bring all {self.goal.k} pairs to a residual of {residual:.1e}"
                )

            # How many are missing is unknown after the first round, so ask for more while rounds pay.
            count = max(self.plan.count - len(values), min(2 * gained, self.plan.count // 4), WIDTH // 2)
            new = self._measure(solve(self._problem(values, count, bound)))
            self.found.append(new)
            exact = new.residuals <= HEADROOM * self._bound(self.found)
            needed = new.values > self.goal.joined(values, new.values).cut
            gained = int(np.count_nonzero(exact & (new.values > threshold)))
            self.setbacks += not gained or not exact[needed].all()

    def _bound(self, found: list[Pairs]) -> float:
        return self.goal.bound_with(values_of(found), self.plan.bound)

    def _lock(self, bound: float) -> None:
        """Drop the pairs that are too coarse or far past the cut, and lock and record the rest."""
        needed = precision(bound)
        if self.operator.dtype == FLOAT32 and (needed == FLOAT64 or self.setbacks > 1):
            self.operator = self.operator.moved(FLOAT64)
        values = values_of(self.found)
        floor = values[: self.goal.wanted(values, bound) + 2 * WIDTH].min(initial=np.inf)
        kept = (
            pairs.where((pairs.residuals <= HEADROOM * bound) & (pairs.values >= floor))
            for pairs in self.found
            if np.can_cast(needed, pairs.vectors.dtype)
        )
        self.found = [pairs for pairs in kept if len(pairs)]
        self.operator.lock([*self.fixed, *self.found])
        if self.found and not self.operator.leak() < 10 * ORTHOGONALITY:
            self.workspace.record([])
            raise SolverError("its vectors are not orthonormal")
        self.workspace.record((pairs.vectors, pairs.columns) for pairs in self.found)

    def _problem(self, values: np.ndarray, count: int, bound: float) -> Eigenproblem:
        """Ask for `count` more pairs, or for an equal part of them if their basis would not fit."""
        on_ranks = self.solver == "slepc" and self.request.ranks
        capacity = self.operator.room if on_ranks else min(self.operator.room, self._affordable())
        parts = -(-count // max(int(capacity / 1.8), WIDTH))
        count = -(-count // parts)
        # The second setback is met with float64, and the others with more caution.
        caution = self.setbacks - (self.setbacks > 1)
        transform, basis = self.plan.for_solver(self.operator, values, count, caution)
        return Eigenproblem(
            operator=self.operator,
            transform=transform,
            goal=self.goal.joined(values),
            count=count,
            limit=count if parts > 1 else count + count // 4 + 2 * WIDTH,
            bound=bound,
            margin=HEADROOM / 3**self.setbacks,
            basis=basis,
            capacity=capacity,
            request=self.request,
            workspace=self.workspace,
            keep=self._keep,
            report=lambda share: self.report(min((len(values) + share * count) / self.plan.count, 1)),
        )

    def _affordable(self) -> int:
        """How many basis vectors fit in memory beside the locked ones."""
        operator = self.operator
        vector = operator.size * solvers.entry_bytes(self.solver, operator.dtype)
        held = self.held + vector * (sum(pairs.vectors.columns for pairs in operator.locked) + WORK_VECTORS)
        what = f"The {self.assignment.name} end"
        memory.require(held + SMALLEST_BASIS * vector, self.memory, what, self.remedy)
        return int((self.memory - held) / vector)

    def _keep(self, stack: Array, count: int) -> Stacked:
        """Vectors stay on a card that has room for the whole job, unless another process needs them."""
        operator, kernels = self.operator, self.operator.kernels
        layout = operator.size, count, operator.dtype
        panels = (kernels.download(panel)[0] for panel in stack)
        job = (6 * self.request.k + 40 * WIDTH) * operator.size * operator.dtype.itemsize
        if kernels is CPU or self.held + job > self.memory or current_worker():
            return self.workspace.collect(panels, *layout)
        vectors = cast("OnCard", kernels.collect(stack, *layout))
        if self.workspace.folder and time.monotonic() - self.started > journal.INTERVAL:
            return replace(vectors, saved=self.workspace.collect(panels, *layout))
        return vectors

    def _measure(self, vectors: Stacked) -> Pairs:
        values, residuals = self.meter.rayleigh(vectors)
        return Pairs(vectors, np.arange(vectors.columns), self.operator.sign * values, residuals)
