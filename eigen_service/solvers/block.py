"""Block Krylov-Schur on a spectral transform (Stewart 2002; Zhou and Saad 2008).

With V the basis so far and W the next panel, the method maintains B·V = V·T + W·S. The transform does
most of the work in cheap sparse products, which keeps V small; the panels turn the orthogonalisation
against V into matrix products; and sixteen start vectors find up to sixteen copies of a value at once.
"""

import numpy as np
from scipy.linalg import eigh

from eigen_service.cores import parallel_blas
from eigen_service.panels.kernels import Array
from eigen_service.panels.layout import WIDTH, Stacked, panels_for
from eigen_service.solvers.base import Problem
from storage.errors import SolverError

import os, time

DEBUG = os.environ.get("DBG")
SAFETY = 0.5
"""Estimated residuals must be this far under the bound."""
RESTARTS = 30


def solve(problem: Problem) -> Stacked:
    space = KrylovSpace(problem)
    due, restarts = _first_check(problem.count), 0
    while True:
        while space.size < min(due, space.capacity):
            space.extend()
        t0 = time.time()
        theta, y, residuals = space.ritz()
        wanted = problem.wanted(theta)
        failing = np.append(residuals > SAFETY * problem.bound, True)
        converged = int(failing.argmax())
        if DEBUG:
            print(
                f"  m={space.size} wanted={wanted} conv={converged} worst={residuals[:wanted].max():.1e} th={theta[0]:.3g},{theta[min(wanted, len(theta)) - 1]:.3g} eigh={time.time() - t0:.2f} t={time.time() % 1000:.2f}"
            )
        problem.report(min(converged, wanted))
        full = space.size == space.capacity
        # Ritz values that stay in the damped interval mean that the filter reaches too few eigenvalues.
        starved = full and theta[: converged + 1].min() < problem.transform.floor
        if converged >= wanted or starved or (full and restarts == RESTARTS):
            count = min(converged, panels_for(wanted) * WIDTH)
            return space.finish(y[:, :count])
        if full:
            keep = min(panels_for((wanted + space.capacity) // 2), space.capacity // WIDTH - 2) * WIDTH
            space.restart(theta[:keep], y[:, :keep])
            restarts += 1
        due = space.size + _until_next_check(space.size, wanted - converged)


def basis_size(count: int) -> int:
    """The basis in which `count` pairs usually converge without a restart."""
    return int(2.6 * count) + 24 * WIDTH


def _first_check(count: int) -> int:
    return int(1.4 * count) + 6 * WIDTH


def _until_next_check(size: int, missing: int) -> int:
    """A check costs size³, so it waits for as many vectors as the missing pairs are likely to need."""
    return max(missing, size // 24, WIDTH)


class KrylovSpace:
    """V, T and S. The panel after the last one of V is W."""

    def __init__(self, problem: Problem) -> None:
        self.operator, self.transform = problem.operator, problem.transform
        self.kernels = self.operator.kernels
        room = min(problem.capacity, self.operator.room) - WIDTH
        self.capacity = min(basis_size(problem.count), room) // WIDTH * WIDTH
        if self.capacity < 3 * WIDTH:
            raise SolverError("too little of the space is left for a Krylov basis")
        self.basis = self.operator.empty(self.capacity // WIDTH + 1)
        self.scratch = self.operator.empty(1)
        self.projected = np.zeros((self.capacity + WIDTH, self.capacity))
        """T, with S in the rows below it."""
        self.size = 0
        self.basis[:1] = self.operator.random()
        self._orthonormalise(0)

    def extend(self) -> None:
        """Take W into V, and make the next W from B·W."""
        last = self.size // WIDTH
        self.transform.apply(self.operator, self.basis[last], self.basis[last + 1], self.scratch[0])
        self.size += WIDTH
        self.projected[: self.size + WIDTH, self.size - WIDTH : self.size] = self._orthonormalise(last + 1)

    def _orthonormalise(self, panel: int) -> np.ndarray:
        """Make this panel orthonormal to itself, V and the locked vectors; return it in the new basis.

        The first pass removes the large components, along the last two panels. A second one against
        everything is enough, unless it shortens some direction much: then the Krylov space has run out,
        rounding errors take that direction's place, and the pass is repeated.
        """
        w = self.basis[panel : panel + 1]
        along, within = np.zeros((panel * WIDTH, WIDTH)), np.eye(WIDTH)
        for attempt in range(8):
            first = max(panel - 2, 0) if attempt == 0 else 0
            if attempt:
                self.operator.project(w)
            if panel:
                overlap = self.kernels.overlap(self.basis[first:panel], w[0])
                self.kernels.combine(self.basis[first:panel], -overlap, w, add=True)
                along[first * WIDTH :] += overlap @ within
            lengths, directions = self._normalise(w)
            within = (directions * lengths).T @ within
            if attempt and lengths.min() > 0.5:
                return np.vstack([along, within])
            if attempt > 1:  # not even rounding errors are left
                noise = np.finfo(self.operator.dtype).eps / np.sqrt(self.operator.size)
                self.kernels.combine(self.operator.random(), noise * np.eye(WIDTH), w, add=True)
        raise SolverError("the Krylov basis could not be kept orthonormal")

    def _normalise(self, w: Array) -> tuple[np.ndarray, np.ndarray]:
        """Scale the principal axes of a panel to length 1, as far as its Gram matrix can tell them."""
        squares, directions = np.linalg.eigh(self.kernels.overlap(w, w[0]))
        eps = np.finfo(self.operator.dtype).eps
        lengths = np.sqrt(np.maximum(squares, eps * max(squares[-1], eps**2)))
        self.kernels.combine(w, directions / lengths, w)
        return lengths, directions

    def ritz(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Ritz values of B, descending; their vectors in V; and estimates of their residuals under A."""
        m = self.size
        with parallel_blas(m):
            theta, y = eigh(self.projected[:m, :m], lower=False, driver="evd", check_finite=False)
        theta, y = theta[::-1], y[:, ::-1]
        under_b = np.linalg.norm(self.projected[m : m + WIDTH, m - WIDTH : m] @ y[-WIDTH:], axis=0)
        return theta, y, under_b * self.transform.residual_ratio(theta)

    def restart(self, theta: np.ndarray, y: np.ndarray) -> None:
        """Shrink V to these Ritz vectors. The next `extend` finds their coupling to W again."""
        following = self.size // WIDTH
        self.size = len(theta)
        self._rotate(y)
        self.basis[self.size // WIDTH] = self.basis[following]
        self.projected[:] = 0
        np.fill_diagonal(self.projected[: self.size], theta)

    def finish(self, y: np.ndarray) -> Stacked:
        return Stacked(self.kernels.download(self._rotate(y)), y.shape[1])

    def _rotate(self, y: np.ndarray) -> Array:
        """Overwrite the first panels with V·y."""
        out = self.basis[: panels_for(y.shape[1])]
        # Converged vectors have vanishing entries, and some processors are slow on subnormal numbers.
        self.kernels.combine(self.basis[: len(y) // WIDTH], np.where(np.abs(y) < 1e-20, 0, y), out)
        return out
