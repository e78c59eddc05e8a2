"""U, the eigenvectors of a store, and its products on the CPU, where it stays mapped."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol, cast

import numpy as np
from torch import Tensor

from eigen_storage.records.spectrum import Spectrum
from eigen_storage.store import MappedVectors
from eigen_trainer.ops.kernels.tall import Tile

Reach = tuple[int, int]
"""How many leading vectors of the top and of the bottom end a signal needs."""


@dataclass(frozen=True, eq=False)
class WantedRows:
    """The rows that matter to each of S signals."""

    masks: np.ndarray
    """(S, n) bool."""


class Basis(Protocol):
    """Both products take S signals at once. `rows` and `reach` are permission to skip work: the caller
    has zeros in, and takes no notice of, whatever lies outside them."""

    def project(self, signals: Tensor, rows: WantedRows | None, reach: Sequence[Reach]) -> Tensor:
        """ZᵀU: (S, n, C) → (S, C, K)."""

    def expand(self, weights: Tensor, rows: WantedRows | None, reach: Sequence[Reach]) -> Tensor:
        """UWᵀ: (S, C, K) → (S, n, C)."""


@dataclass(frozen=True, eq=False)
class StoredBasis:
    """U as views of a store's files: `k` columns of the top end, then `k` of the bottom, or all they have."""

    tiles: list[Tile]
    nodes: int
    top: int
    columns: int

    @classmethod
    def of(cls, spectrum: Spectrum, k: int) -> StoredBasis:
        tiles, offsets = [], [0]
        for end in spectrum.ends.values():
            for rows, columns, view in cast(MappedVectors, end.vectors).tiles(k):
                tiles.append(Tile(rows.start, offsets[-1] + columns.start, np.asarray(view)))
            offsets.append(offsets[-1] + min(k, len(end.values)))
        return cls(tiles, spectrum.top.vectors.shape[0], offsets[1], offsets[2])

    def read(self, rows: slice, columns: np.ndarray) -> np.ndarray:
        """A copy of a part of U."""
        first, last, _ = rows.indices(self.nodes)
        out = np.empty(
            (last - first, len(columns)), np.result_type(*{tile.data.dtype for tile in self.tiles})
        )
        for tile in self.tiles:
            low, high = max(first, tile.row), min(last, tile.row + len(tile.data))
            inside = np.flatnonzero((tile.column <= columns) & (columns < tile.column + tile.data.shape[1]))
            if low < high and len(inside):  # they are a run, since a band runs through U one way
                part = tile.data[low - tile.row : high - tile.row].take(columns[inside] - tile.column, axis=1)
                out[low - first : high - first, inside[0] : inside[-1] + 1] = part
        return out

    def reach(self, columns: np.ndarray) -> Reach:
        top, bottom = columns[columns < self.top], columns[columns >= self.top] - self.top
        return int(top.max(initial=-1)) + 1, int(bottom.max(initial=-1)) + 1

    @cached_property
    def _spans(self) -> np.ndarray:
        """(3, tiles): each tile's end (0 for the top), its first column within that end, and its width."""
        starts, widths = np.array([(tile.column, tile.data.shape[1]) for tile in self.tiles]).T
        ends = starts >= self.top
        return np.stack([ends, starts - ends * self.top, widths])

    def widths(self, reach: Sequence[Reach] | np.ndarray) -> np.ndarray:
        """(tiles, S): how many of each tile's columns each signal needs."""
        ends, starts, widths = self._spans
        return np.minimum(
            np.maximum(np.array(reach).T[ends] - starts[:, None], 0), widths[:, None], order="C"
        )
