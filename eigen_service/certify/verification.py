"""Checking a stored spectrum from scratch, against the graph alone.

Nothing of the solve is reused: no twins, no components, no node order, and new random vectors.
"""

import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import scipy.sparse as sp

from eigen_service.certify.certificate import Residuals, nothing_above, orthogonality
from eigen_service.certify.result import ORTHOGONALITY
from eigen_service.linalg.cpu import CPU
from eigen_service.linalg.layout import WIDTH, stack_of
from eigen_service.linalg.operator import SIGN, EndOperator, precision
from eigen_service.linalg.pairs import Pairs
from eigen_service.linalg.workspace import Workspace
from eigen_service.reduction.locality import nearby_order, renumbered
from eigen_service.runtime import memory
from eigen_service.runtime.cores import all_cores
from eigen_service.transforms.costs import probe_filter
from eigen_service.transforms.elimination import cheap_elimination
from eigen_service.transforms.filters import Transform
from eigen_service.transforms.shift_invert import ShiftInvert
from eigen_storage.console.terminal import progress
from eigen_storage.errors import StoreError
from eigen_storage.records.graph import Graph
from eigen_storage.records.spectrum import SMALLEST_BOUND, End, Side, Spectrum, end_sizes, residual_bound
from eigen_storage.records.unit_form import UnitForm
from eigen_storage.store import Store

SMALLEST_PROBED = 500
"""Smaller graphs go to LAPACK. In a tiny space the probe is soon left with only rounding errors."""
CROWDED = 1e-3
"""An end that is narrower than this is probed through a factorisation, if one is cheap."""


@dataclass(frozen=True)
class Verdict:
    """What was measured on a spectrum that passed."""

    worst_residual: float
    orthogonality: float


def verify_store(store: Store) -> Verdict:
    with progress("Checking every file"):
        store.check()
    try:
        _expect(store.graph.fingerprint == store.fingerprint, "its edges are not those that were solved")
        return verify(store.graph, store.spectrum)
    except StoreError as error:
        raise StoreError(
            f"{store.path} is wrong: {error}. Run `eigen-service compute --overwrite`."
        ) from error


def verify(graph: Graph, spectrum: Spectrum) -> Verdict:
    """Raise a StoreError that names the first claim of the spectrum that does not hold."""
    form, sizes = UnitForm.of(graph, spectrum.operator), end_sizes(graph.nodes, spectrum.k)
    matrix, tol = form.matrix(graph), form.tol(spectrum.tol)
    ends = {side: form.applied(end) for side, end in spectrum.ends.items()}
    for side, end in ends.items():
        values = SIGN[form.side(side)] * end.known_values
        shaped = end.vectors.shape == (graph.nodes, sizes[side]) and len(end.values) == sizes[side]
        _expect(shaped and len(values) == min(sizes[side] + 1, graph.nodes), f"the {side} end is cut short")
        _expect((np.diff(values) <= 0).all(), f"the {side} values are out of order")
        # Where the end is one eigenspace, the next different value is not stored.
        width = np.inf if np.ptp(values) <= SMALLEST_BOUND else np.ptp(values)
        _expect(end.bound <= 1.01 * residual_bound(tol, width), f"the {side} bound is too loose")
    with all_cores():
        with progress("Checking orthonormality"):
            error = orthogonality([end.vectors for end in spectrum.ends.values()])
        _expect(error <= ORTHOGONALITY, f"the vectors are {error:.1e} from orthonormal")
        spare = memory.budget(None) - memory.resident(graph)
        order = nearby_order(matrix)
        matrix = renumbered(matrix, order)
        worst = [_verify_end(matrix, order, form, side, end, spare) for side, end in ends.items()]
    return Verdict(max(worst), error)


def _verify_end(
    matrix: sp.csr_array, order: np.ndarray, form: UnitForm, side: Side, end: End, spare: int
) -> float:
    """The matrix and the end are in unit form. The side, the result and the messages are not."""
    (nodes, k), sign, dtype = end.vectors.shape, SIGN[form.side(side)], precision(end.bound)
    with tempfile.TemporaryDirectory() as folder, progress(f"Probing the {side} end"):
        place = Workspace(None if nodes * k * dtype.itemsize < spare else Path(folder))
        firsts = range(0, k, WIDTH)
        panels = (stack_of(end.vectors[:, first : first + WIDTH][order], dtype)[0] for first in firsts)
        vectors = place.collect(panels, nodes, k, dtype)
        residuals = Residuals(matrix).of(vectors.open(), end.values)
        worst, bound = form.scale * float(residuals.max(initial=0)), form.scale * end.bound
        _expect(worst <= bound, f"a {side} pair has the residual {worst:.1e}, above {bound:.1e}")

        if end.next_value is not None:
            threshold = sign * end.next_value + end.bound
            pairs = Pairs(vectors, np.arange(k), sign * end.values, residuals)
            complete = _holds_all_above(threshold, pairs, matrix, sign, end.bound, spare)
            _expect(complete, f"the {side} end lacks an eigenvalue beyond {form.values(end.next_value):.8g}")
    return worst


def _holds_all_above(
    threshold: float, pairs: Pairs, matrix: sp.csr_array, sign: int, bound: float, spare: int
) -> bool:
    if matrix.shape[0] < SMALLEST_PROBED:
        return bool(np.linalg.eigvalsh(sign * matrix.toarray())[-1 - len(pairs)] <= threshold)
    operator = EndOperator(matrix, sign, precision(bound), CPU, np.random.default_rng())
    operator.lock([pairs])
    transform = _probe_transform(operator, threshold, pairs.values[0], bound, spare)
    return transform is not None and nothing_above(threshold, operator, transform)


def _probe_transform(
    operator: EndOperator, threshold: float, first: float, bound: float, spare: int
) -> Transform | None:
    """None if choosing the transform has already shown an eigenvalue above the first."""
    width = first - threshold
    polynomial = probe_filter(operator, threshold, threshold, bound)
    if not (0 < width < CROWDED and operator.dtype == np.float64):
        return polynomial
    # The gap behind the cut is about the mean one, and a proof takes about 10/√gap products.
    products = 10 * np.sqrt((operator.size - operator.room) / width)
    elimination = cheap_elimination(operator.matrix, products, spare)
    return ShiftInvert.at(first + width + bound, operator, elimination) if elimination else polynomial


def _expect(holds: bool | np.bool_, otherwise: str) -> None:
    if not holds:
        raise StoreError(otherwise)
