"""What is known of a graph's spectrum so far, and the tasks that find the rest."""

from dataclasses import replace
from logging import getLogger
from typing import cast

import numpy as np

from eigen_service import solvers
from eigen_service.certify.canonical import FinalForm
from eigen_service.certify.certificate import orthogonality_bound
from eigen_service.certify.ranking import Ranking, Searched, Source
from eigen_service.linalg.cpu import CPU
from eigen_service.linalg.layout import WIDTH, Stacked
from eigen_service.linalg.operator import FLOAT64, SIGN, precision
from eigen_service.linalg.pairs import Pairs
from eigen_service.linalg.workspace import Workspace
from eigen_service.pipeline import extension
from eigen_service.pipeline.devices import Devices
from eigen_service.pipeline.search import SMALLEST_BASIS, WORK_VECTORS, Assignment, FoundPairs, search
from eigen_service.reduction.components import reduce
from eigen_service.request import Request
from eigen_service.runtime import memory
from eigen_service.runtime.cluster import run_tasks
from eigen_service.solvers import dense, slepc
from eigen_service.transforms.goal import Goal
from eigen_storage.errors import SolverError
from eigen_storage.records.graph import Graph
from eigen_storage.records.spectrum import End, Side, Spectrum, end_sizes
from eigen_storage.store.chunks import vector_type
from eigen_storage.system.machine import current_worker

log = getLogger(__name__)

MOST_ROUNDS = 32


class Survey:
    """Starts with the twins, the small components and each large component's leading pair.

    Its ends, values and bounds are those of the operator's unit form.
    """

    def __init__(self, graph: Graph, request: Request, workspace: Workspace) -> None:
        self.request, self.workspace = request, workspace
        self.devices = Devices(request.device)
        self.devices.first()  # a missing card is an error now, not after the reduction
        self.memory, self.resident = memory.budget(request.memory), memory.resident(graph)
        memory.require(self.resident, self.memory, f"Holding {graph.name}", "Give it more with `memory`.")
        self.reduction = reduction = reduce(graph, request.operator)
        form, sizes = reduction.form, end_sizes(graph.nodes, request.k, request.sides)
        self.k, self.tol = {form.side(side): k for side, k in sizes.items()}, float(form.tol(request.tol))
        self.large = range(
            np.count_nonzero(reduction.sizes > solvers.largest_dense(request, self.memory - self.resident))
        )
        """The components that go to an iterative solver."""
        self.resident += dense.kept_bytes(reduction.sizes[len(self.large) :], request.k)
        self._check_room()
        self._blocks = [reduction.block(self._span(component)) for component in self.large]
        self._leading = [dense.leading_pair(reduction, component) for component in self.large]
        self.exact: list[Source] = [
            *self._leading,
            *dense.solve(reduction, len(self.large), max(self.k.values())),
            reduction.twins,
        ]
        self.findings: dict[Side, dict[int, FoundPairs]] = {side: {} for side in self.k}
        self.taken: Ranking | None = None
        """The top end, once the bottom has to keep clear of it."""
        self.rounds = 0
        self.fallbacks: list[str] = []
        self._searched_by: list[str] = []
        self._form_on_card = self._upload()

    def _upload(self) -> FinalForm | None:
        """A card that is taken from the start gets all that has n rows now, and then works on its own."""
        card = self.devices.card
        if card is None or not self.large or self.request.first_solver != "block" or current_worker():
            return None
        with card.running():
            for block, leading in zip(self._blocks, self._leading, strict=True):
                card.sparse(block, FLOAT64)
                card.upload(leading.vectors, lasting=True)
            return FinalForm(self.reduction, card)

    def _check_room(self) -> None:
        sizes, request = self.reduction.sizes, self.request
        if len(self.large) < len(sizes):
            size = int(sizes[len(self.large)])
            what, remedy = f"Dense LAPACK on {size:,} nodes", "Lower `k`, raise `memory` or change `solver`."
            memory.require(self.resident + dense.WORKSPACE * size**2, self.memory, what, remedy)
        if self.large:
            rows = len(self.reduction.rows) + int(sizes[: len(self.large)].max())
            self.workspace.require_disk(len(self.k) * request.k * rows * vector_type(self.tol).itemsize)
        if self.large and not request.ranks:
            vectors = request.k + SMALLEST_BASIS + WORK_VECTORS + 2 * WIDTH
            needed = self.resident + vectors * int(sizes[0]) * solvers.entry_bytes(
                request.first_solver, precision(self.tol)
            )
            memory.require(
                needed,
                self.memory,
                f"`k={request.k}`",
                "Lower it, raise `memory` or use `eigen-service compute --ranks`.",
            )
        if self.large and request.first_solver == "slepc":
            # Its basis is half as large again as k. Only in this process may memory make it smaller.
            vectors = 3 * request.k // 2 if request.ranks else request.k
            share = int(vectors * sizes[0] / sizes[: len(self.large)].sum())
            slepc.require_indices(self.reduction.matrix.indptr[: sizes[0] + 1], share, request.ranks)

    @property
    def solvers(self) -> tuple[str, ...]:
        small = ["dense"] if len(self.large) < len(self.reduction.sizes) else []
        return tuple(dict.fromkeys(self._searched_by + small))

    def seed(self, earlier: Spectrum) -> None:
        for named, end in earlier.ends.items():
            side = self.reduction.form.side(named)
            for component in self.large:
                extension.seed(self._workspace(side, component), end, self.reduction, self._span(component))

    def settle(self, *sides: Side) -> None:
        """Search until every large component is complete down to the cuts, within the bounds.

        With one large component that is one round. With several, each first looks for its share of k, and
        those that then fall short of the common cut go on.
        """
        while waiting := [(side, component) for side in sides for component in self._unsettled(side)]:
            if self.rounds == MOST_ROUNDS:
                raise SolverError("The components never agreed on the cut, so nothing was stored.")
            results = run_tasks(search, [self._assignment(side, component) for side, component in waiting])
            self.rounds += 1
            for (side, component), findings in zip(waiting, results, strict=True):
                self.findings[side][component] = findings
                self._searched_by.append(findings.solver)
                note = " ".join([*findings.fallbacks, f"{findings.solver} took over."])
                if findings.fallbacks and note not in self.fallbacks:
                    self.fallbacks.append(note)
                    log.warning(note)

    def settle_bottom_behind_top(self) -> None:
        """Search the bottom end again with the top's vectors deflated, which must be as exact as its own."""
        bottom = self._goal("bottom")
        self.tol = min(self._bound("top"), bottom.bound(horizon=bottom.cut))
        self.settle("top")
        self.taken, self.findings["bottom"] = self._ranking("top")[: self.k["top"]], {}
        for component in self.large:  # a stopped job may have left pairs that are behind another top
            self._workspace("bottom", component).record([])
        self.settle("bottom")

    def ends(self) -> tuple[dict[Side, End], float]:
        """The ends, and how far from orthonormal they are. They are made where their pairs are."""
        found = (each for side in self.findings.values() for each in side.values())
        card = self.devices.card if any(p.vectors.on_card for each in found for p in each.batches) else None
        if card and not all(self._fits(side, min(self.memory, card.memory())) for side in self.k):
            card = None
        with (card or CPU).running():
            form = (card and self._form_on_card) or FinalForm(self.reduction, card or CPU)
            ends = {
                side: form.end(self._ranking(side), k, self._bound(side), card or self._place(side))
                for side, k in self.k.items()
            }
            return ends, orthogonality_bound([cast(Stacked, end.vectors) for end in ends.values()], card)

    def _fits(self, side: Side, room: float) -> bool:
        """Whether both ends fit beside the pairs that they are made from."""
        size = len(self.reduction.rows) * self.k[side] * vector_type(self._bound(side)).itemsize
        return self.resident + 4 * size < room

    def _place(self, side: Side) -> Workspace:
        in_memory = self._fits(side, self.memory) and not self.request.ranks
        place = Workspace() if in_memory else self.workspace.child(f"{side}-end")
        place.record([])
        return place

    def _unsettled(self, side: Side) -> list[int]:
        if not (findings := self.findings[side]):
            return list(self.large)
        cut, bound = self._goal(side).cut, self._bound(side)
        return [component for component in self.large if not findings[component].suffice(cut, bound)]

    def _assignment(self, side: Side, component: int) -> Assignment:
        span, sizes = self._span(component), self.reduction.sizes[: len(self.large)]
        goal = self._goal(side, without=component)
        if self.findings[side]:
            goal = replace(goal, tol=self._bound(side))
        elif len(sizes) > 1:
            goal = Goal(int(goal.k * sizes[component] / sizes.sum()) + 1, goal.tol, goal.rivals[:1])
        return Assignment(
            matrix=self._blocks[component],
            leading=self._leading[component].vectors,
            side=side,
            goal=goal,
            request=self.request,
            devices=self.devices,
            resident=self.resident,
            workspace=self._workspace(side, component),
            round=self.rounds,
            excluded=self._taken_from(span),
            scale=self.reduction.form.scale,
        )

    def _span(self, component: int) -> slice:
        return self.reduction.span(component, component + 1)

    def _workspace(self, side: Side, component: int) -> Workspace:
        return self.workspace.child(f"{side}-{component}" + ("" if self.taken is None else "-behind-top"))

    def _ranking(self, side: Side, without: int | None = None) -> Ranking:
        found = [
            Searched(SIGN[side] * pairs.values, self._span(component), pairs)
            for component, findings in self.findings[side].items()
            if component != without
            for pairs in findings.batches
        ]
        ranking = Ranking.of([*self.exact, *found], side)
        return ranking.without(self.taken) if self.taken is not None and side == "bottom" else ranking

    def _goal(self, side: Side, without: int | None = None) -> Goal:
        return Goal(self.k[side], self.tol, SIGN[side] * self._ranking(side, without).values)

    def _bound(self, side: Side) -> float:
        horizon = max((findings.values[-1] for findings in self.findings[side].values()), default=-np.inf)
        return self._goal(side).bound(horizon)

    def _taken_from(self, span: slice) -> tuple[Pairs, ...]:
        groups = [] if self.taken is None else self.taken.groups()
        return tuple(s.pairs.where(at) for s, _, at in groups if isinstance(s, Searched) and s.span == span)
