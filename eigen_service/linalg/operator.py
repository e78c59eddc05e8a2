"""The operator as an iterative method sees it: one end of it, less the vectors that are already known."""

from collections.abc import Iterable

import numpy as np
import scipy.sparse as sp

from eigen_service.linalg.kernels import Array, Kernels
from eigen_service.linalg.layout import WIDTH
from eigen_service.linalg.pairs import Pairs
from eigen_storage.records.spectrum import Side

SIGN: dict[Side, int] = {"top": 1, "bottom": -1}
"""The bottom of Ã is the top of -Ã, so the numerics only ever look for largest values."""
FLOAT32, FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)


def precision(bound: float) -> np.dtype:
    """The cheapest arithmetic in which iterations reach a residual bound."""
    return FLOAT32 if bound >= 1.5e-6 else FLOAT64


class EndOperator:
    """A = sign·Ã on one device and in one precision, with a projector P away from the locked vectors."""

    def __init__(
        self, matrix: sp.csr_array, sign: int, dtype: np.dtype, kernels: Kernels, rng: np.random.Generator
    ) -> None:
        self.matrix, self.sign, self.dtype, self.kernels, self.rng = matrix, sign, dtype, kernels, rng
        self.size: int = matrix.shape[0]
        self.locked: list[Pairs] = []
        self._sparse = kernels.sparse(matrix, dtype)
        self._stacks: dict[object, Array] = {}
        self._masks: dict[Pairs, Array] = {}
        """A column of ones for the vectors of a stack that are locked, and of zeros for the others."""

    def lock(self, batches: Iterable[Pairs]) -> None:
        """Make P remove these pairs, and no others."""
        self.locked = list(batches)
        known, self._stacks, self._masks = self._stacks, {}, {}
        for pairs in self.locked:
            if pairs.vectors not in known:
                known[pairs.vectors] = self.kernels.load(pairs.vectors, self.dtype)
            stack = self._stacks[pairs.vectors] = known[pairs.vectors]
            mask = np.zeros((len(stack) * WIDTH, 1))
            mask[pairs.columns] = 1
            self._masks[pairs] = self.kernels.upload(mask)

    def moved(self, dtype: np.dtype, kernels: Kernels | None = None) -> EndOperator:
        """The same in another precision, or on another device."""
        other = EndOperator(self.matrix, self.sign, dtype, kernels or self.kernels, self.rng)
        other.lock(self.locked)
        return other

    @property
    def room(self) -> int:
        """The dimension of the space that is left."""
        return self.size - sum(len(pairs) for pairs in self.locked)

    def empty(self, panels: int) -> Array:
        return self.kernels.empty(panels, self.size, self.dtype)

    def random(self, panels: int = 1, gaussian: bool = False) -> Array:
        """A stack of numbers with mean 0 and variance 1."""
        stack = self.empty(panels)
        self.kernels.random(stack, self.rng, gaussian)
        return stack

    def recur(self, x: Array, y: Array, out: Array, a: float, b: float, c: float) -> None:
        """out = a·Ax + b·x + c·y, on stacks of at most `kernels.strip` panels."""
        self.kernels.recur(self._sparse, x, y, out, self.sign * a, b, c)

    def project(self, stack: Array) -> None:
        """Apply P to a stack, in place."""
        for pairs in self.locked:
            self.kernels.combine(self._stacks[pairs.vectors], -self._overlap(pairs, stack), stack, add=True)

    def leak(self) -> float:
        """What P leaves of the locked vectors in random ones: rounding errors, if they are orthonormal."""
        stack = self.random()
        self.project(stack)
        left = self.kernels.download(*(self._overlap(pairs, stack) for pairs in self.locked))
        return max(float(np.abs(overlap).max()) for overlap in left)

    def _overlap(self, pairs: Pairs, stack: Array) -> Array:
        return self.kernels.overlap(self._stacks[pairs.vectors], stack) * self._masks[pairs]
