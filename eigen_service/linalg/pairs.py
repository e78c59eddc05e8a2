"""A batch of measured eigenpairs."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from eigen_service.linalg.layout import Stacked


@dataclass(frozen=True, eq=False)
class Pairs:
    """Some columns of a stack, with their values under sign·Ã and their residual norms."""

    vectors: Stacked
    columns: np.ndarray
    values: np.ndarray
    residuals: np.ndarray

    def __len__(self) -> int:
        return len(self.columns)

    def where(self, keep: np.ndarray) -> Pairs:
        """A subset that shares the vectors."""
        return Pairs(self.vectors, self.columns[keep], self.values[keep], self.residuals[keep])


def values_of(batches: Iterable[Pairs]) -> np.ndarray:
    """All their values, descending."""
    return descending(*(pairs.values for pairs in batches))


def descending(*values: np.ndarray) -> np.ndarray:
    return np.sort(np.concatenate([np.empty(0), *values]))[::-1]
