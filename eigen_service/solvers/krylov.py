"""A block Krylov decomposition B·V = V·T + W·S, with V the basis so far and W the next block."""

import numpy as np
from scipy.linalg import cholesky, solve_triangular

from eigen_service.linalg.kernels import Array
from eigen_service.linalg.layout import WIDTH, panels_for
from eigen_service.linalg.operator import EndOperator
from eigen_service.runtime.cores import parallel_blas
from eigen_service.solvers.journal import Journal, Record
from eigen_service.transforms.filters import Transform
from eigen_storage.errors import SolverError


class KrylovSpace:
    def __init__(
        self, operator: EndOperator, transform: Transform, width: int, capacity: int, journal: Journal
    ) -> None:
        self.operator, self.kernels, self.transform = operator, operator.kernels, transform
        self.journal = journal
        self.width = width
        """The columns of a block, which fill whole panels."""
        self.basis = operator.empty((capacity + width) // WIDTH)
        """V, and W after it."""
        self.projected = np.zeros((capacity + width, capacity))
        """T, of which the upper triangle is used, and S in the rows below it."""
        self.size = 0
        """The columns of V."""
        self._scratch = operator.empty(min(width // WIDTH, self.kernels.strip))

        self._block(0)[:] = operator.random(width // WIDTH)
        self._orthonormalise(0)
        for index, (block, coefficients) in enumerate(journal.replay(self._blank)):
            self._block(index)[:], self.size = self.kernels.upload(block), index * width
            self._coefficients(index)[:] = coefficients

    def extend(self) -> None:
        """Take W into V, and make the next W from B·W."""
        self.size += self.width
        index = self.size // self.width
        block, image, strip = self._block(index - 1), self._block(index), len(self._scratch)
        for at in (slice(first, first + strip) for first in range(0, len(block), strip)):
            x, out = self.kernels.packed(block[at]), self.kernels.packed(image[at])
            self.transform.apply(self.operator, x, out, self._scratch)
            image[at] = out  # which costs nothing where they are the same
        self._coefficients(index)[:] = self._orthonormalise(index)
        self.journal.update(index + 1, self._record)

    def ritz(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Ritz values of B, descending; their vectors y in V; and estimates of their residuals under A."""
        theta, y = self.kernels.eigh(self.projected[: self.size, : self.size])
        theta, y = theta[::-1], y[:, ::-1]
        return theta, y, np.linalg.norm(self._remainder(y), axis=0) * self.transform.residual_ratio(theta)

    def eigenvectors(self, theta: np.ndarray, y: np.ndarray) -> Array:
        """Orthonormal multiples of B·V·y, which take the place of the basis.

        B·V·y = θ·V·y + W·S·y needs no product, and is one application of B closer than the Ritz vector.
        """
        extra = self._remainder(y) / np.maximum(theta, max(self.transform.floor, 1e-3))
        with parallel_blas(len(theta)):
            factor = cholesky(np.eye(len(theta)) + extra.T @ extra, lower=True)
            coefficients = solve_triangular(factor, np.vstack([y, extra]).T, lower=True).T
        return self._rotate(coefficients)

    def restart(self, theta: np.ndarray, y: np.ndarray) -> None:
        """Shrink V to these Ritz vectors, and extend it once, which finds their coupling to W again."""
        self._rotate(y)
        self._block(len(theta) // self.width)[:] = self._block(self.size // self.width)
        self.size = len(theta)
        self.projected[:] = 0
        np.fill_diagonal(self.projected[: self.size], theta)
        self.journal.start_over()
        self.extend()

    def _remainder(self, y: np.ndarray) -> np.ndarray:
        """S·y: the residuals of these Ritz vectors under B, in W."""
        return self._coefficients(self.size // self.width)[-self.width :] @ y[-self.width :]

    def _rotate(self, y: np.ndarray) -> Array:
        """Overwrite the first panels with V·y, and return them."""
        out = self.basis[: panels_for(y.shape[1])]
        # Converged vectors have vanishing entries: zeros are skipped, and subnormal numbers can be slow.
        negligible = np.abs(y) < 1e-3 * np.finfo(self.operator.dtype).eps
        self.kernels.combine(self.basis[: len(y) // WIDTH], np.where(negligible, 0, y), out)
        return out

    def _blocks(self, first: int, end: int) -> Array:
        return self.basis[first * self.width // WIDTH : end * self.width // WIDTH]

    def _block(self, index: int) -> Array:
        return self._blocks(index, index + 1)

    def _coefficients(self, index: int) -> np.ndarray:
        """B·(block index - 1) in the blocks up to `index`, as a view."""
        return self.projected[: (index + 1) * self.width, max(index - 1, 0) * self.width : index * self.width]

    def _record(self, index: int) -> Record:
        return self.kernels.download(self._block(index))[0], self._coefficients(index).copy()

    def _blank(self, index: int) -> Record:
        block = np.zeros(self._block(0).shape, self.operator.dtype)
        return block, np.zeros(self._coefficients(index).shape)

    def _orthonormalise(self, index: int) -> np.ndarray:
        """Make a block orthonormal to itself, V and the locked vectors; return it in the new basis.

        The first pass removes the large components, along the last two blocks. A second one against
        everything is enough, unless it shortens some direction much: then the Krylov space has run out,
        rounding errors take that direction's place, and the pass is repeated. Each pass waits once.
        """
        w, width, kernels = self._block(index), self.width, self.kernels
        along, within = np.zeros((index * width, width)), np.eye(width)
        for attempt in range(8):
            first = max(index - 2, 0) if attempt == 0 else 0
            if attempt:
                self.operator.project(w)
            if index:
                overlap = kernels.overlap(self._blocks(first, index), w)
                kernels.combine(self._blocks(first, index), -overlap, w, add=True)
                gram, overlap = kernels.download(kernels.overlap(w, w), overlap)
                along[first * width :] += overlap @ within
            else:
                (gram,) = kernels.download(kernels.overlap(w, w))
            lengths, directions = self._normalise(w, gram)
            within = (directions * lengths).T @ within
            if attempt and lengths.min() > 0.5:
                return np.vstack([along, within])
            if attempt > 1:  # not even rounding errors are left
                noise = np.finfo(self.operator.dtype).eps / np.sqrt(self.operator.size)
                kernels.combine(self.operator.random(len(w)), noise * np.eye(width), w, add=True)
        raise SolverError("the Krylov basis could not be kept orthonormal")

    def _normalise(self, w: Array, gram: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Scale the principal axes of a block to length 1, as far as its Gram matrix can tell them."""
        if not np.isfinite(gram).all():
            raise SolverError("the Krylov basis overflowed")
        squares, directions = np.linalg.eigh(gram)
        eps = np.finfo(self.operator.dtype).eps
        lengths = np.sqrt(np.maximum(squares, eps * max(squares[-1], eps**2)))
        self.kernels.combine(w, directions / lengths, w)
        return lengths, directions
