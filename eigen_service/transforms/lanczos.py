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
    ring, eye = operator.empty(3), kernels.upload(np.eye(WIDTH))
    panels = [ring[index : index + 1] for index in range(3)]
    lengths, factors = kernels.upload(np.ones((3, WIDTH))), kernels.upload(np.ones((3, WIDTH)))

    def project(panel: Array) -> Array:
        operator.project(panel)
        return kernels.overlap(panel, panel).diagonal() ** 0.5 + 1e-30

    previous, v, w = range(3)
    ring[previous], ring[v] = 0, start[0]
    lengths[v], beta = project(panels[v]), kernels.upload(np.zeros(WIDTH))
    while True:
        transform.apply(operator, panels[v], panels[w], start)
        alpha = kernels.overlap(panels[v], panels[w]).diagonal() / lengths[v] ** 2
        factors[previous], factors[v], factors[w] = (
            -beta / lengths[previous],
            -alpha / lengths[v],
            1 / lengths[v],
        )
        kernels.combine(ring, (factors[:, :, None] * eye).reshape(-1, WIDTH), panels[w])
        lengths[w] = beta = project(panels[w])
        alphas, betas = kernels.download(alpha, beta)
        if betas.min() < 0.01:  # what P left of the locked vectors is no longer small beside the rest
            kernels.combine(panels[w], eye / beta, panels[w])
            lengths[w] = project(panels[w])
            (betas,) = kernels.download(beta := beta * lengths[w])
        yield alphas, betas
        previous, v, w = v, w, previous
