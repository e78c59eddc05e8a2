"""U on a card: resident as far as it fits, and streamed beyond that."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from eigen_trainer.ops.filters.basis import Reach, StoredBasis, WantedRows
from eigen_trainer.ops.kernels.tall import Tile
from eigen_trainer.ops.placement import Placement
from eigen_trainer.ops.sparse import apart, side_by_side


class OnDevice:
    """Keeps as many rows of U on the device as the budget allows, and streams the others in every pass."""

    def __init__(self, layout: StoredBasis, placement: Placement) -> None:
        self._layout = layout
        budget = placement.free_bytes() // 2 if placement.budget is None else placement.budget
        items, kept = budget // placement.dtype.itemsize, layout.nodes
        if layout.nodes * layout.columns > items:
            buffers = 2 * max(tile.data.size for tile in layout.tiles)
            edges = {tile.row for tile in layout.tiles}
            kept = max((row for row in edges if row * layout.columns + buffers <= items), default=0)
        self.resident = torch.empty(kept, layout.columns, dtype=placement.dtype, device=placement.device)
        for tile in layout.tiles:
            if tile.row < kept:
                self.resident[_span(tile)].copy_(torch.from_numpy(tile.data))
        self.streamed = [t for t, tile in enumerate(layout.tiles) if tile.row >= kept]
        largest = max((layout.tiles[t].data.size for t in self.streamed), default=0)
        self._lanes = [_Lane(largest, placement) for _ in range(2 if largest else 0)]

    def project(self, signals: Tensor, rows: WantedRows | None, reach: Sequence[Reach]) -> Tensor:
        z = side_by_side(signals).T
        out = z.new_zeros(len(z), self._layout.columns)
        for (down, across), u in self._parts(reach):
            out[:, across].addmm_(z[:, down], u)
        return out.unflatten(0, (len(signals), -1))

    def expand(self, weights: Tensor, rows: WantedRows | None, reach: Sequence[Reach]) -> Tensor:
        w = weights.flatten(0, 1)
        out = w.new_zeros(self._layout.nodes, len(w))
        for (down, across), u in self._parts(reach):
            out[down].addmm_(u, w[:, across].T)
        return apart(out, len(weights))

    def _parts(self, reach: Sequence[Reach]) -> Iterator[tuple[tuple[slice, slice], Tensor]]:
        u = self._layout
        top, bottom = np.max(reach, axis=0).tolist()
        # Each fit's response is 0 beyond its reach, and one product is quicker than two that skip little.
        ends = [(0, u.columns)] if 4 * (top + bottom) > 3 * u.columns else [(0, top), (u.top, u.top + bottom)]
        for across in itertools.starmap(slice, ends):
            yield (slice(0, len(self.resident)), across), self.resident[:, across]
        needed = u.widths(reach).max(axis=1)
        tiles = (u.tiles[t] for t in self.streamed if needed[t])
        for tile, lane in zip(tiles, itertools.cycle(self._lanes)):
            yield _span(tile), lane.fetch(tile.data)
            lane.release()


def _span(tile: Tile) -> tuple[slice, slice]:
    rows, columns = tile.data.shape
    return slice(tile.row, tile.row + rows), slice(tile.column, tile.column + columns)


class _Lane:
    """A pinned buffer and its twin on the device. With two lanes, one tile travels while another is used."""

    def __init__(self, size: int, placement: Placement) -> None:
        self._host = torch.empty(size, dtype=placement.dtype, pin_memory=placement.cuda)
        self._device = torch.empty(size, dtype=placement.dtype, device=placement.device)
        # torch.cpu mirrors torch.cuda's streams and events, so the same lines run in tests without a card.
        self._api = torch.get_device_module(placement.device)
        self._copying = self._api.Stream()
        self._arrived, self._used = self._api.Event(), self._api.Event()
        self.release()

    def fetch(self, data: np.ndarray) -> Tensor:
        host, device = (buffer[: data.size].view(data.shape) for buffer in (self._host, self._device))
        self._arrived.synchronize()  # the last tile has left the pinned buffer
        host.copy_(torch.from_numpy(data))
        with self._api.stream(self._copying):
            self._used.wait()
            device.copy_(host, non_blocking=True)
            self._arrived.record()
        self._arrived.wait()
        return device

    def release(self) -> None:
        self._used.record()
