"""The steps from pairs to a spectrum that graphs of every size share. None needs Numba."""

from collections.abc import Iterable

import numpy as np

from eigen_service.request import Request
from eigen_storage.errors import SolverError
from eigen_storage.records.spectrum import Certificate, End, Side, Spectrum

ORTHOGONALITY = 1e-5
"""The largest entry of |UᵀU - I| that passes."""


def gram_error(tiles: Iterable[np.ndarray], columns: int) -> float:
    """The largest entry of |UᵀU - I|, given the rows of U in tiles."""
    gram = -np.eye(columns)
    for tile in tiles:
        gram += tile.T @ tile
    return float(np.abs(gram).max())


def certified(
    request: Request,
    ends: dict[Side, End],
    certificate: Certificate,
    solvers: tuple[str, ...],
    most_error: float = ORTHOGONALITY,
) -> Spectrum:
    """The spectrum of these ends, if they are as exact and as nearly orthonormal as they must be."""
    error = certificate.orthogonality
    if not (error <= most_error and all((end.residuals <= end.bound).all() for end in ends.values())):
        worst = max(end.residuals.max(initial=0) for end in ends.values())
        raise SolverError(
            f"The result failed its certificate (residual {worst:.1e}, orthogonality {error:.1e}), "
            "so nothing was stored. Check the weights for extreme values, or try another `solver`."
        )
    return Spectrum.of(request.operator, request.k, request.tol, ends, certificate, solvers)
