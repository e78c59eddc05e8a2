"""From a graph to its certified spectrum.

1. Merge twins and split into components (`reduction`).
2. Solve small components whole (`solvers.dense`).
3. Search each end of each large component in a task of its own (`search`), until all agree on the cuts.
4. Put the ends in canonical form (`canonical`), and check them against the operator itself.
"""

from dataclasses import dataclass, replace
from typing import cast

from eigen_service.certify.certificate import MISS_PROBABILITY
from eigen_service.certify.result import ORTHOGONALITY, certified
from eigen_service.linalg.layout import Stacked
from eigen_service.linalg.workspace import Workspace
from eigen_service.pipeline.survey import Survey
from eigen_service.request import Request
from eigen_service.runtime.cores import all_cores
from eigen_storage.console.terminal import progress
from eigen_storage.records.graph import Graph
from eigen_storage.records.spectrum import Certificate, End, Side, Spectrum


@dataclass(frozen=True)
class Solution:
    spectrum: Spectrum
    fallbacks: tuple[str, ...]
    """Each time that a solver gave way to the next, and why."""


def solve(
    graph: Graph, request: Request, workspace: Workspace | None = None, start: Spectrum | None = None
) -> Solution:
    """The ends that were asked for, or a SolverError if they cannot be certified.

    With a workspace in a folder the work can be resumed, and the vectors may be files in that folder.
    `start` is an earlier spectrum of the same operator, whose pairs need not be found again.
    """
    with all_cores(), progress("Splitting the graph"):
        survey = Survey(graph, request, workspace or Workspace())
        if start:
            survey.seed(start)
    survey.settle(*survey.k)
    ends, error = _assemble(survey)
    if error > ORTHOGONALITY and len(ends) == 2:
        # The ends meet in one eigenspace, or come close enough for their errors to overlap.
        survey.settle_bottom_behind_top()
        ends, error = _assemble(survey)
    ends = {side: replace(end, vectors=cast(Stacked, end.vectors).on_host()) for side, end in ends.items()}
    ends = survey.reduction.form.restored(ends)
    certificate = Certificate(error, MISS_PROBABILITY if survey.large else 0.0)
    return Solution(certified(request, ends, certificate, survey.solvers), tuple(survey.fallbacks))


def _assemble(survey: Survey) -> tuple[dict[Side, End], float]:
    with all_cores(), progress("Assembling and checking the vectors"):
        return survey.devices.attempt(survey.ends)
