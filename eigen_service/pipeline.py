"""From a graph to its certified spectrum.

1. Merge twins and split into components (`reduction`).
2. Solve small components whole (`solvers.dense`).
3. Search each end of each large component in a task of its own (`search`), until all agree on the cuts.
4. Put the ends in canonical form, and check them against the operator itself.
"""

from dataclasses import dataclass
from logging import getLogger

import numpy as np

from eigen_service import memory, solvers
from eigen_service.canonical import canonical_end, storage_type
from eigen_service.certificate import MISS_PROBABILITY, ORTHOGONALITY, orthogonality
from eigen_service.cluster import run_tasks
from eigen_service.cores import all_cores
from eigen_service.goal import Goal
from eigen_service.operator import SIGN, precision
from eigen_service.pairs import Pairs
from eigen_service.panels.kernels import kernels_for
from eigen_service.panels.layout import WIDTH
from eigen_service.ranking import Found, Ranking, Source
from eigen_service.reduction import reduce
from eigen_service.request import Request
from eigen_service.search import SMALLEST_BASIS, WORK_PANELS, Assignment, Findings, search, dbg
from eigen_service.solvers import dense
from eigen_service.workspace import Workspace
from storage.errors import SolverError
from storage.graph import Graph
from storage.spectrum import SIDES, Certificate, End, Side, Spectrum, end_sizes
from storage.terminal import progress

log = getLogger(__name__)


@dataclass(frozen=True)
class Solution:
    spectrum: Spectrum
    fallbacks: tuple[str, ...]
    """Each time that a solver gave way to the next, and why."""


def solve(graph: Graph, request: Request, workspace: Workspace | None = None) -> Solution:
    """Both ends of the spectrum, or a SolverError if they cannot be certified.

    With a workspace in a folder the work can be resumed, and the vectors may be files in that folder.
    """
    kernels_for(request.device)  # a missing card is an error now, not after the reduction
    with all_cores(), progress("Splitting the graph"):
        job = _Job(graph, request, workspace or Workspace())
    dbg("reduced")
    job.settle(SIDES)
    top, bottom = job.end("top"), job.end("bottom")
    dbg("canonical")
    error = job.orthogonality(top, bottom)
    dbg("gram", error)
    if error > ORTHOGONALITY:
        # The ends meet in one eigenspace, or come close enough for their errors to overlap.
        job.restart_bottom_behind_top()
        job.settle(("bottom",))
        bottom = job.end("bottom")
        error = job.orthogonality(top, bottom)
    if not (error <= ORTHOGONALITY and all((end.residuals <= end.bound).all() for end in (top, bottom))):
        worst = max(end.residuals.max(initial=0) for end in (top, bottom))
        raise SolverError(
            f"The result failed its certificate (residual {worst:.1e}, orthogonality {error:.1e}), "
            "so nothing was stored. Try another --solver."
        )
    certificate = Certificate(error, MISS_PROBABILITY if job.large else 0.0)
    spectrum = Spectrum(request.operator, request.k, request.tol, top, bottom, certificate, job.solvers)
    return Solution(spectrum, tuple(job.fallbacks))


class _Job:
    def __init__(self, graph: Graph, request: Request, workspace: Workspace) -> None:
        self.request, self.workspace = request, workspace
        self.k = end_sizes(graph.nodes, request.k)
        self.memory, self.resident = memory.budget(request.memory), memory.resident(graph)
        memory.require(self.resident, self.memory, f"Holding {graph.name}", "Raise --memory, or use more.")
        self.reduction = reduction = reduce(graph, request.operator)
        self.large = range(np.count_nonzero(reduction.sizes > solvers.largest_dense(request)))
        self._check_memory()
        self.exact: list[Source] = [
            *(dense.leading_pair(reduction, component) for component in self.large),
            *dense.solve(reduction, len(self.large), self.k["top"]),
            reduction.twins,
        ]
        self.findings: dict[Side, dict[int, Findings]] = {side: {} for side in SIDES}
        self.taken: Ranking | None = None
        """The top end, once the bottom has to keep clear of it."""
        self.fallbacks: list[str] = []

    def _check_memory(self) -> None:
        sizes, request = self.reduction.sizes, self.request
        if len(self.large) < len(sizes):
            size = int(sizes[len(self.large)])
            what, remedy = f"Dense LAPACK on {size:,} nodes", "Lower --k, or leave --solver at auto."
            memory.require(self.resident + dense.WORKSPACE * size**2, self.memory, what, remedy)
        if self.large and not request.ranks:
            vectors = request.k + SMALLEST_BASIS + (WORK_PANELS + 2) * WIDTH
            needed = self.resident + vectors * int(sizes[0]) * precision(request.tol).itemsize
            memory.require(
                needed, self.memory, f"--k {request.k}", "Lower --k, raise --memory or use --ranks."
            )

    @property
    def solvers(self) -> tuple[str, ...]:
        names = [name for end in self.findings.values() for each in end.values() for name in each.solvers]
        if len(self.large) < len(self.reduction.sizes):
            names.append("dense")
        return tuple(dict.fromkeys(names))

    def settle(self, sides: tuple[Side, ...]) -> None:
        """Search until every large component is complete down to the cuts, within the bounds.

        With one large component that is one round. With several, each first looks for its share of k, and
        those that then fall short of the common cut go on.
        """
        while waiting := [(side, c) for side in sides for c in self._unsettled(side)]:
            results = run_tasks(search, [self._assignment(side, component) for side, component in waiting])
            for (side, component), findings in zip(waiting, results, strict=True):
                self.findings[side][component] = findings
                for note in findings.fallbacks:
                    if note not in self.fallbacks:
                        self.fallbacks.append(note)
                        log.warning(note)

    def _unsettled(self, side: Side) -> list[int]:
        findings = self.findings[side]
        if not findings:
            return list(self.large)
        cut, bound = self._goal(side).cut, self._bound(side)
        return [component for component in self.large if not findings[component].settle(cut, bound)]

    def _assignment(self, side: Side, component: int) -> Assignment:
        span, sizes = self.reduction.span(component, component + 1), self.reduction.sizes
        goal, bound = self._goal(side, without=component), np.inf
        if self.findings[side]:
            bound = self._bound(side)
        elif len(self.large) > 1:
            share = int(self.k[side] * sizes[component] / sizes[: len(self.large)].sum())
            goal = Goal(share + 1, goal.tol, goal.rivals[:1])
        excluded = self._taken_from(span)
        return Assignment(
            matrix=self.reduction.block(span),
            leading=self.reduction.leading[span],
            side=side,
            goal=goal,
            request=self.request,
            resident=self.resident,
            workspace=self.workspace.child(f"{side}-{component}{'-behind-top' if excluded else ''}"),
            earlier=self.findings[side].get(component, Findings()),
            bound=bound,
            excluded=excluded,
        )

    def _ranking(self, side: Side, without: int | None = None) -> Ranking:
        found = [
            Found(SIGN[side] * pairs.values, self.reduction.span(component, component + 1), pairs)
            for component, findings in self.findings[side].items()
            if component != without
            for pairs in findings.batches
        ]
        ranking = Ranking.of([*self.exact, *found], side)
        return ranking if self.taken is None else ranking.without(self.taken)

    def _goal(self, side: Side, without: int | None = None) -> Goal:
        return Goal(self.k[side], self.request.tol, SIGN[side] * self._ranking(side, without).values)

    def _bound(self, side: Side) -> float:
        horizon = max((each.values[-1] for each in self.findings[side].values()), default=-np.inf)
        return self._goal(side).bound(horizon)

    def restart_bottom_behind_top(self) -> None:
        self.taken = self._ranking("top")[: self.k["top"]]
        self.findings["bottom"] = {}

    def _taken_from(self, span: slice) -> tuple[Pairs, ...]:
        groups = [] if self.taken is None else self.taken.groups()
        return tuple(s.pairs.where(at) for s, _, at in groups if isinstance(s, Found) and s.span == span)

    def end(self, side: Side) -> End:
        bound = self._bound(side)
        # Both ends stay in memory if they fit beside the pairs that they are made from.
        size = len(self.reduction.rows) * self.k[side] * storage_type(bound).itemsize
        place = Workspace() if self.resident + 4 * size < self.memory else self.workspace.child(f"{side}-end")
        place.record([])
        with all_cores(), progress(f"Assembling the {side} end"):
            return canonical_end(self.reduction, self._ranking(side), self.k[side], bound, place)

    def orthogonality(self, top: End, bottom: End) -> float:
        with all_cores(), progress("Checking orthonormality"):
            return orthogonality([top.vectors, bottom.vectors])
