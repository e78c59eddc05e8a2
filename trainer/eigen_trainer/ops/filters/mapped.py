"""U on the CPU, read from the page cache in place, so that processes on one host share a single copy.

Real graphs leave much to skip. Twins have equal rows, but for the few vectors that tell them apart. Those,
and the vectors of small components, are nearly all zeros. So U is taken apart once, as

    U = Fᵀ diag(core, I), with its columns put back in order.

The core has the distinct rows of the dense columns. F is sparse: its first rows add up the nodes that share a
row of the core, and the others are the sparse columns.
"""

from collections.abc import Sequence
from functools import lru_cache, partial

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from eigen_storage.system import alignment
from eigen_trainer.ops.filters.basis import Reach, StoredBasis, WantedRows
from eigen_trainer.ops.kernels import csr, tall
from eigen_trainer.ops.kernels.tall import RowLists, Tile

SMALL_ENTRIES = 2**24
"""Leaving out columns takes a private copy of the core, so a larger U keeps all of them."""
SPARSE_BELOW = 1 / 16
"""The share of non-zeros under which a column is quicker in F."""
FOLD_COLUMNS, CALL_NODES = 48, 2048
"""F takes about as long as so many columns of U, with so many more nodes. If it saves less, it is I."""
WIDEST = 480
"""The most columns in a tile of a copy."""


class Mapped:
    def __init__(self, layout: StoredBasis) -> None:
        self.core, dense, sparse = _without_sparse_columns(layout)
        sources, members = _distinct_rows(self.core)
        saved = layout.nodes * layout.columns - len(sources) * self.core.columns
        if whole := saved < FOLD_COLUMNS * (layout.nodes + CALL_NODES):
            self.core, dense, sparse = _all_columns(layout)
            sources, members = np.arange(layout.nodes), sp.eye_array(layout.nodes, format="csr")
        elif self.core is not layout:
            self.core, sources = _packed(self.core, sources), np.arange(len(sources))
        fold = sp.vstack([members, sparse], format="csr")
        self._fold = None if whole else _parts(fold)
        self._unfold = None if whole else _parts(fold.T.tocsr())
        self._distinct, self._sparse = len(sources), sparse.shape[0]
        self._order = np.argsort(~dense, kind="stable")
        self._back = self._order.argsort()
        self._lists = lru_cache(8)(partial(_lists, members, sources))
        self._widths = lru_cache(8)(partial(_widths, self.core, np.flatnonzero(dense), layout.top))

    def project(self, signals: Tensor, rows: WantedRows | None, reach: Sequence[Reach]) -> Tensor:
        u, folded = self.core, _times(self._fold, _by_node(signals))
        lists, widths = self._lists(rows, len(reach)), self._widths(*reach)
        spectra = tall.project(u.tiles, widths, lists, folded[: self._distinct], u.columns)
        if not self._sparse:
            return spectra
        return _take(torch.cat([spectra, folded[self._distinct :].permute(1, 2, 0)], 2), self._back)

    def expand(self, weights: Tensor, rows: WantedRows | None, reach: Sequence[Reach]) -> Tensor:
        u, w = self.core, _take(weights, self._order) if self._sparse else weights
        lists, widths = self._lists(rows, len(reach)), self._widths(*reach)
        folded = tall.expand(u.tiles, widths, lists, w[:, :, : u.columns], self._distinct + self._sparse)
        if self._sparse:
            folded[self._distinct :] = w[:, :, u.columns :].permute(2, 0, 1)
        return _times(self._unfold, folded).transpose(0, 1)


def _parts(matrix: sp.csr_array) -> tuple[Tensor, ...]:
    return tuple(
        map(torch.from_numpy, (matrix.indptr.astype(np.int32), matrix.indices.astype(np.int32), matrix.data))
    )


def _by_node(signals: Tensor) -> Tensor:
    """(S, n, C) → (n, S, C). A node's classes move as one item, since short loops are slow."""
    items = signals.contiguous().numpy().view(f"V{4 * signals.shape[2]}")
    return torch.from_numpy(np.ascontiguousarray(items.swapaxes(0, 1)).view(np.float32))


def _times(matrix: tuple[Tensor, ...] | None, signals: Tensor) -> Tensor:
    """(columns, S, C) → (rows, S, C). None stands for I."""
    if matrix is None:
        return signals
    return csr.product(matrix, signals.flatten(1), None).unflatten(1, signals.shape[1:])


def _take(x: Tensor, columns: np.ndarray) -> Tensor:
    return torch.from_numpy(x.numpy().take(columns, axis=2, mode="clip"))


def _widths(core: StoredBasis, columns: np.ndarray, top: int, *reach: Reach) -> np.ndarray:
    """`core.widths`, for a reach that counts all the columns of U."""
    return core.widths(columns.searchsorted(np.add(reach, (0, top))) - (0, core.top))


def _lists(members: sp.csr_array, sources: np.ndarray, rows: WantedRows | None, count: int) -> RowLists:
    """A row of the core is wanted if one of its nodes is."""
    masks = np.ones((1, len(sources)), bool) if rows is None else (members @ rows.masks[:count].T).T > 0
    return RowLists.of(masks, sources)


def _read(u: StoredBasis, nodes: np.ndarray) -> np.ndarray:
    """A copy of some rows, in the precision of the products."""
    out = np.empty((len(nodes), u.columns), np.float32)
    for tile in u.tiles:
        inside = np.flatnonzero((tile.row <= nodes) & (nodes < tile.row + len(tile.data)))
        out[inside, tile.column : tile.column + tile.data.shape[1]] = tile.data[nodes[inside] - tile.row]
    return out


def _all_columns(u: StoredBasis) -> tuple[StoredBasis, np.ndarray, sp.csr_array]:
    return u, np.ones(u.columns, bool), sp.csr_array((0, u.nodes), dtype=np.float32)


def _without_sparse_columns(u: StoredBasis) -> tuple[StoredBasis, np.ndarray, sp.csr_array]:
    """The dense columns, their mask, and the others as rows."""
    dense = np.ones(u.columns, bool)
    if u.nodes * u.columns <= SMALL_ENTRIES:
        whole = _read(u, np.arange(u.nodes))
        dense = np.count_nonzero(whole, axis=0) >= SPARSE_BELOW * u.nodes
    if dense.all() or not dense.any():
        return _all_columns(u)
    tile = Tile(0, 0, whole.compress(dense, axis=1))
    kept = StoredBasis([tile], u.nodes, int(dense[: u.top].sum()), int(dense.sum()))
    return kept, dense, sp.csr_array(whole.compress(~dense, axis=1).T)


def _distinct_rows(u: StoredBasis) -> tuple[np.ndarray, sp.csr_array]:
    """The first node of each distinct row but that of zeros, and all its nodes as a row of ones."""
    hashes, filled = np.zeros(u.nodes, np.uint64), np.ones(u.nodes, bool)
    for tile in u.tiles:
        rows = slice(tile.row, tile.row + len(tile.data))
        hashes[rows] = hashes[rows] * 0x9E3779B1 + tile.data.view(np.uint32).sum(axis=1, dtype=np.uint32)
    _, first, same = np.unique(hashes, return_index=True, return_inverse=True)
    leader, nodes = first[same], np.arange(u.nodes)
    suspects = np.flatnonzero((leader != nodes) | (hashes == 0))
    for some in np.array_split(suspects, len(suspects) // 256 + 1):
        own = _read(u, some)
        leader[some] = np.where((own == _read(u, leader[some])).all(axis=1), leader[some], some)
        filled[some] = own.any(axis=1)
    sources, row = np.unique(leader[filled], return_inverse=True)
    return sources, sp.csr_array(
        (np.ones(len(row), np.float32), (row, nodes[filled])), (len(sources), u.nodes)
    )


def _packed(u: StoredBasis, rows: np.ndarray) -> StoredBasis:
    """Some rows, in tiles whose own rows take an odd number of cache lines."""
    whole, tiles = _read(u, rows), []
    for start, stop in ((0, u.top), (u.top, u.columns)):
        for column in range(start, stop, WIDEST):
            part = whole[:, column : min(column + WIDEST, stop)]
            width = part.shape[1]
            data = alignment.empty((len(rows), width + (16 - width) % 32), np.float32)[:, :width]
            data[:] = part
            tiles.append(Tile(0, column, data))
    return StoredBasis(tiles, len(rows), u.top, u.columns)
