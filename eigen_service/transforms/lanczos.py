"""Sixteen independent Lanczos recurrences, one in each column of a panel."""

from collections.abc import Iterator

import numpy as np

from eigen_service.linalg.kernels import Array
from eigen_service.linalg.layout import WIDTH
from eigen_service.linalg.operator import EndOperator
from eigen_service.transforms.filters import Transform


def lanczos(
    operator: EndOperator, transform: Transform, start: Array
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield (αⱼ, βⱼ) of βⱼ·vⱼ₊₁ = P(B·vⱼ - αⱼ·vⱼ - βⱼ₋₁·vⱼ₋₁) for j = 1, 2, …, each of shape (WIDTH,).

    v₁ is the start, projected and normalised; its stack then serves as scratch. Only two vectors are kept, so
    they lose their orthogonality; quadrature and the probe both tolerate that.
    """
    kernels = operator.kernels
    # vⱼ₋₁, vⱼ and vⱼ₊₁ take turns in three panels. Dividing them by their lengths would cost a pass.
    ring, lengths = operator.empty(3), np.ones((3, WIDTH))

    def project(index: int) -> np.ndarray:
        operator.project(ring[index : index + 1])
        return np.sqrt(np.diag(kernels.overlap(ring[index : index + 1], ring[index : index + 1]))) + 1e-30

    previous, v, w = range(3)
    ring[previous], ring[v] = 0, start[0]
    lengths[v], beta = project(v), np.zeros(WIDTH)
    while True:
        transform.apply(operator, ring[v], ring[w], start[0])
        alpha = np.diag(kernels.overlap(ring[v : v + 1], ring[w : w + 1])) / lengths[v] ** 2
        factors = {previous: -beta / lengths[previous], v: -alpha / lengths[v], w: 1 / lengths[v]}
        kernels.combine(ring, np.vstack([np.diag(factors[index]) for index in range(3)]), ring[w : w + 1])
        lengths[w] = beta = project(w)
        if beta.min() < 0.01:  # what P left of the locked vectors is no longer small beside the rest
            kernels.combine(ring[w : w + 1], np.diag(1 / beta), ring[w : w + 1])
            lengths[w] = project(w)
            beta = beta * lengths[w]
        yield alpha, beta
        previous, v, w = v, w, previous
