"""Features as a model takes them: scaled as the setting `normalize` says, and on the device."""

import math

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor, nn

from eigen_trainer.data.features import FeatureMatrix, filled
from eigen_trainer.data.problem import SPARSE_BELOW, Problem
from eigen_trainer.ops.layers import Features
from eigen_trainer.ops.sparse import Sparse

FEWEST_WORDS = 100


class Scaler(nn.Module):
    """The statistics of `auto` are part of a checkpoint, so that other features are scaled as these were."""

    def __init__(self, problem: Problem, how: str) -> None:
        super().__init__()
        self._problem, self._how = problem, how
        if how == "auto":
            for name, value in zip(("centres", "units", "words"), problem.once(_fitted), strict=True):
                self.register_buffer(name, torch.tensor(value, dtype=torch.float32))

    def features(self) -> Features:
        """Fits with the same statistics share one copy."""
        keys = (each.float().numpy(force=True).tobytes() for each in self.buffers())
        return self._problem.once(_placed, self._how, *keys)


def statistics(x: FeatureMatrix) -> tuple[np.ndarray, np.ndarray, bool]:
    """Each column's centre and unit, and whether x is like a bag of words: wide, and mostly zeros.

    Such a matrix stays sparse, so only its columns of measurements are centred.
    """
    nodes, columns = x.shape
    centres, units, measured = np.zeros(columns), np.zeros(columns), np.ones(columns, bool)
    if words := columns >= FEWEST_WORDS and filled(x) < 0.5:
        x = sp.csr_array(x)
        units[:], measured = abs(x).max(axis=0).toarray(), x.count_nonzero(axis=0) > 0.9 * nodes
        full = _dense(x[:, measured])
        varied = ((full != 0) & (abs(full) != units[measured])).any(axis=0)  # and so no mere flags
        x, measured[np.flatnonzero(measured)] = full[:, varied], varied
    x = _dense(x)
    centres[measured], units[measured] = x.mean(axis=0, dtype=float), x.std(axis=0, dtype=float)
    return centres, np.where(units > 0, units, np.inf), words


def standardised(x: FeatureMatrix, centres: np.ndarray, units: np.ndarray, words: bool) -> FeatureMatrix:
    """Rows get a length of 1: each row of words, and otherwise the rows on average."""
    centres, factors = centres.astype(float), 1 / units.astype(float)
    if not words:
        return (_dense(x) - centres) * (factors / math.sqrt(len(units)))
    offsets = sp.csr_array(np.ones((x.shape[0], 1))) @ sp.csr_array(centres[None])
    return unit_rows((sp.csr_array(x) - offsets) @ sp.diags_array(factors), 2)


def unit_rows(x: FeatureMatrix, p: int) -> FeatureMatrix:
    """Each row divided by its p-norm, in float64. A row of zeros stays as it is."""
    x = x.astype(float)
    norms = (abs(x) ** p).sum(axis=1) ** (1 / p)
    norms[norms == 0] = 1
    if isinstance(x, np.ndarray):
        return x / norms[:, None]
    x.data /= np.repeat(norms, np.diff(x.indptr))
    return x


def unitless(adjacency: sp.csr_array) -> sp.csr_array:
    """With a mean weight of 1, so that the weights' unit has no say."""
    a = adjacency.astype(np.float64)
    if a.nnz:
        a.data /= a.data.max()
        a.data /= a.data.mean()
    return a


def hub_weighted(adjacency: sp.csr_array, power: float) -> sp.csr_array:
    """A D^power with rows of length 1, where D counts neighbours."""
    hubs = sp.diags_array(np.diff(adjacency.indptr) ** float(power))
    return unit_rows(unit_rows(adjacency, 1) @ hubs, 2)


def neighbour_means(problem: Problem) -> Sparse:
    """D⁻¹A."""
    return Sparse.of(unit_rows(problem.graph.adjacency, 1), problem.placement)


def bumps(x: np.ndarray, count: int, top: float) -> np.ndarray:
    """(len(x), count): Gaussians of x, evenly spaced from 0 to `top`. What is larger counts as that."""
    steps = np.minimum(x, top) * (count - 1) / max(top, 1)
    heights = np.exp(-np.square(steps[:, None] - np.arange(count)))
    heights[heights < 1e-9] = 0  # products with subnormal numbers are slow
    return heights


def _dense(x: FeatureMatrix) -> np.ndarray:
    return x.toarray() if isinstance(x, sp.csr_array) else x


def _fitted(problem: Problem) -> tuple[np.ndarray, np.ndarray, bool]:
    return statistics(problem.x)


def _placed(problem: Problem, how: str, *keys: bytes) -> Sparse | Tensor:
    x, place = problem.x, problem.placement
    if how == "auto":
        centres, units, words = (np.frombuffer(key, np.float32) for key in keys)
        x = standardised(x, centres, units, bool(words[0]))
    elif how == "rows":
        x = unit_rows(x, 1)
    if filled(x) < SPARSE_BELOW:
        return Sparse.of(sp.csr_array(x).sorted_indices(), place)
    return torch.as_tensor(_dense(x), dtype=place.dtype, device=place.device)
