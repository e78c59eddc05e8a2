"""When a certified spectrum answers a request that is not quite its own."""

from dataclasses import replace
from typing import cast

import numpy as np

from eigen_storage.records.spectrum import (
    SIDES,
    SMALLEST_BOUND,
    End,
    Sides,
    Spectrum,
    end_sizes,
    residual_bound,
    scaled_tol,
)
from eigen_storage.store import MappedVectors
from eigen_storage.store.chunks import vector_type

ROUNDING = float(np.finfo(np.float32).eps)
"""The most that rounding to float32 adds to a unit vector's residual, or to its product with another."""


def answer(stored: Spectrum, k: int, tol: float, sides: Sides = SIDES, scale: float = 1) -> Spectrum | None:
    """The part of `stored` that is a certified answer to `k` and `tol`, if it has one. `scale` is that of the
    operator's unit form."""
    ends = {}
    for side, size in end_sizes(stored.top.vectors.shape[0], k, sides).items():
        if len((end := stored.ends[side]).values) < size:
            return None
        if len(end.values) == size and tol == stored.tol:
            ends[side] = end
            continue
        part = _leading(end, size, _bound(end, size, float(scaled_tol(tol, scale)), scale))
        probed = stored.certificate.miss_probability > 0
        if (part.residuals > part.bound).any() or (probed and not _is_complete(part, end)):
            return None
        ends[side] = _rounded(part, scale)
    certificate = stored.certificate
    if any(end.vectors.dtype != stored.ends[side].vectors.dtype for side, end in ends.items()):
        certificate = replace(certificate, orthogonality=certificate.orthogonality + ROUNDING)
    return Spectrum.of(stored.operator, k, tol, ends, certificate, stored.solvers)


def starting_point(stored: Spectrum, k: int, sides: Sides = SIDES) -> Spectrum:
    """Those pairs of `stored` that a solve for `k` can use, as exact as they are."""
    ends = {
        side: _leading(end, min(k, len(end.values)), end.bound)
        for side, end in stored.ends.items()
        if side in sides
    }
    return Spectrum.of(
        stored.operator, min(k, stored.k), stored.tol, ends, stored.certificate, stored.solvers
    )


def _leading(end: End, size: int, bound: float) -> End:
    vectors = cast(MappedVectors, end.vectors).leading(size, end.vectors.dtype)
    return End.of(end.known_values, vectors, end.residuals[:size], bound)


def _bound(end: End, size: int, tol: float, scale: float) -> float:
    """The residual bound of the first `size` pairs. It tightens as the cut nears the first value."""
    values = end.known_values
    widths = np.abs(values[size:] - values[0])
    if (different := widths[widths > SMALLEST_BOUND * scale]).size:
        return residual_bound(tol, float(different[0]), scale)
    # The first different value lies past the stored cut too, so the stored bound allows for it.
    return residual_bound(min(tol, end.bound), np.inf, scale)


def _is_complete(part: End, whole: End) -> bool:
    """The probe may have missed values up to the stored bound beyond the stored cut. None of those may lie
    more than the new bound beyond the new cut."""
    if part.next_value is None or whole.next_value is None:
        return True
    return abs(part.next_value - whole.next_value) + part.bound >= whole.bound


def _rounded(end: End, scale: float) -> End:
    """In float32 where the bound allows, as a fresh solve would be. The residuals then are upper bounds."""
    dtype, residuals = vector_type(end.bound / scale), end.residuals + ROUNDING * scale
    if dtype.itemsize >= end.vectors.dtype.itemsize or (residuals > end.bound).any():
        return end
    vectors = cast(MappedVectors, end.vectors).leading(len(end.values), dtype)
    return replace(end, vectors=vectors, residuals=residuals)
