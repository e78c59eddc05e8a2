"""Sixteen independent Lanczos recurrences, one in each column of a panel."""

from collections.abc import Iterator

import numpy as np

from eigen_service.operator import EndOperator
from eigen_service.panels.kernels import Array
from eigen_service.transforms import Transform


def lanczos(operator: EndOperator, transform: Transform) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield (αⱼ, βⱼ) of βⱼ·vⱼ₊₁ = P(B·vⱼ - αⱼ·vⱼ - βⱼ₋₁·vⱼ₋₁) for j = 1, 2, …, each of shape (WIDTH,).

    v₁ is a fresh Gaussian vector, projected and normalised. Only two vectors are kept, so they lose their
    orthogonality; quadrature and the probe both tolerate that.
    """
    kernels = operator.kernels

    def normalise(w: Array) -> np.ndarray:
        operator.project(w)
        norms = np.sqrt(np.diag(kernels.overlap(w, w[0]))) + 1e-30
        kernels.combine(w, np.diag(1 / norms), w)
        return norms

    v, w, previous, scratch = operator.random(), operator.empty(1), operator.empty(1), operator.empty(1)
    normalise(v)
    beta = None
    while True:
        transform.apply(operator, v[0], w[0], scratch[0])
        if beta is not None:
            kernels.combine(previous, -np.diag(beta), w, add=True)
        alpha = np.diag(kernels.overlap(v, w[0]))
        kernels.combine(v, -np.diag(alpha), w, add=True)
        beta = normalise(w)
        if beta.min() < 0.01:  # scaling up has also scaled up what P left of the locked vectors
            beta *= normalise(w)
        yield alpha, beta
        previous, v, w = v, w, previous
