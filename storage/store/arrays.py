"""Arrays read straight from a store's chunk files.

zarr-python does not map files, reads a missing chunk as zeros, and is slow to import, so it only writes.
"""

import json
from collections.abc import Iterator

import numpy as np

from storage.store.chunks import Grid, Region
from storage.store.manifest import METADATA, CheckedFiles


class StoredArray:
    """One Zarr array of a store: raw little-endian numbers, or text."""

    def __init__(self, files: CheckedFiles, name: str) -> None:
        metadata = json.loads(files.map(f"{name}/{METADATA}").tobytes())
        self._files = files
        self._name = name
        self.shape: tuple[int, ...] = tuple(metadata["shape"])
        self.dtype = np.dtype(object if metadata["data_type"] == "string" else metadata["data_type"])
        self._grid = Grid(self.shape, tuple(metadata["chunk_grid"]["configuration"]["chunk_shape"]))

    def read(self) -> np.ndarray:
        """A copy of the whole array in memory."""
        return self._gather(tuple(slice(0, length) for length in self.shape))

    def _gather(self, region: Region) -> np.ndarray:
        result = np.empty([span.stop - span.start for span in region], self.dtype)
        for key, in_array, in_chunk in self._grid.cover(region):
            pairs = zip(in_array, region, strict=True)
            in_result = tuple(slice(part.start - span.start, part.stop - span.start) for part, span in pairs)
            result[in_result] = self._chunk(key)[in_chunk]
        return result

    def _chunk(self, key: str) -> np.ndarray:
        content = self._files.map(f"{self._name}/{key}")
        if self.dtype == object:
            from numcodecs import VLenUTF8

            return VLenUTF8().decode(content)
        return content.view(self.dtype.newbyteorder("<")).reshape(self._grid.chunk)


class MappedVectors(StoredArray):
    """An end's (n, k) eigenvectors, left on disk. Each file is checked when it is first used."""

    def tiles(self, columns: int | None = None) -> Iterator[tuple[slice, slice, np.ndarray]]:
        """The first `columns` columns as (rows, columns, view of one mapped file), row band by row band."""
        region = self._region(slice(None), slice(columns))
        for key, (rows, cols), in_chunk in self._grid.cover(region):
            yield rows, cols, self._chunk(key)[in_chunk]

    def __getitem__(self, tile: tuple[slice, slice], /) -> np.ndarray:
        """A copy of the given rows and columns."""
        return self._gather(self._region(*tile))

    def _region(self, *tile: slice) -> Region:
        spans = [range(length)[part] for length, part in zip(self.shape, tile, strict=True)]
        if any(span.step != 1 for span in spans):
            raise IndexError("Mapped vectors take slices without a step.")
        return tuple(slice(span.start, span.start + len(span)) for span in spans)
