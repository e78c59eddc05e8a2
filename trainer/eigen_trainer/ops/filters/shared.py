"""U for the layers of a user's model, which all use one copy: on the CPU, the store's mapped files."""

from collections.abc import Iterator
from typing import Any
from weakref import WeakKeyDictionary, WeakValueDictionary

import numpy as np
import torch
from torch import Tensor

from eigen_storage.records.spectrum import Side, Spectrum, Vectors

_in_use = WeakKeyDictionary[Spectrum, WeakValueDictionary[tuple[Side, int], "SharedEnd"]]()


class SharedEnd:
    """The first vectors of one end, as a grid of tiles."""

    def __init__(self, vectors: Vectors, count: int) -> None:
        self._tiles = [
            (rows, columns, np.require(tile, None, "W")) for rows, columns, tile in _tiles(vectors, count)
        ]
        self._placed: dict[tuple[torch.device, torch.dtype], list[Tensor]] = {}

    @classmethod
    def of(cls, spectrum: Spectrum, side: Side, count: int) -> SharedEnd:
        known = _in_use.setdefault(spectrum, WeakValueDictionary())
        return known.get((side, count)) or known.setdefault(
            (side, count), cls(spectrum.ends[side].vectors, count)
        )

    def __deepcopy__(self, _: Any) -> SharedEnd:
        return self

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_placed": {}}

    def filtered(self, x: Tensor, response: Tensor) -> Tensor:
        """U (response ⊙ Uᵀx), for x (..., n, channels) and a response that is (count, 1 or channels)."""
        if (key := (response.device, response.dtype)) not in self._placed:
            with torch.inference_mode(False):  # or they could not serve a later training step
                self._placed = {key: [torch.from_numpy(tile).to(*key) for _, _, tile in self._tiles]}
        tiles = [
            (rows, columns, u) for (rows, columns, _), u in zip(self._tiles, self._placed[key], strict=True)
        ]
        weights, bands = dict[slice, Any](), dict[slice, Any]()
        for rows, columns, u in tiles:
            weights[columns] = weights.get(columns, 0) + u.T @ x[..., rows, :]
        weights = {columns: response[columns] * each for columns, each in weights.items()}
        for rows, columns, u in tiles:
            bands[rows] = bands.get(rows, 0) + u @ weights[columns]
        return torch.cat(list(bands.values()), -2)


def _tiles(vectors: Any, count: int) -> Iterator[tuple[slice, slice, np.ndarray]]:
    """Row band by row band. A store's are views of its files, and an array is one."""
    if hasattr(vectors, "tiles"):
        return vectors.tiles(count)
    return iter([(slice(None), slice(None), np.ascontiguousarray(vectors[:, :count]))])
