"""Arrays read straight from a store's chunk files.

zarr-python does not map files, reads a missing chunk as zeros, and is slow to import, so it only writes.
"""

import copy
import json
from collections.abc import Iterator
from typing import Self

import numpy as np

from storage.store.chunks import Grid, Region
from storage.store.files import CheckedFiles
from storage.store.manifest import METADATA


class StoredArray:
    """One Zarr array of a store: raw little-endian numbers, or text."""

    def __init__(self, files: CheckedFiles, name: str) -> None:
        metadata = json.loads(files.map(f"{name}/{METADATA}").tobytes())
        self.files = files
        self.name = name
        self.shape: tuple[int, ...] = tuple(metadata["shape"])
        self.dtype = np.dtype(object if metadata["data_type"] == "string" else metadata["data_type"])
        self._stored_dtype = self.dtype.newbyteorder("<")
        self._grid = Grid(self.shape, tuple(metadata["chunk_grid"]["configuration"]["chunk_shape"]))

    def read(self) -> np.ndarray:
        """A copy of the whole array in memory."""
        return self._gather(tuple(slice(0, length) for length in self.shape))

    def _gather(self, region: Region) -> np.ndarray:
        result = np.empty([span.stop - span.start for span in region], self.dtype)
        self.files.prefetch(self._file_names(region))
        for key, in_array, in_chunk in self._grid.cover(region):
            pairs = zip(in_array, region, strict=True)
            in_result = tuple(slice(part.start - span.start, part.stop - span.start) for part, span in pairs)
            result[in_result] = self._chunk(key)[in_chunk]
        return result

    def _file_names(self, region: Region) -> Iterator[str]:
        return (f"{self.name}/{key}" for key, _, _ in self._grid.cover(region))

    def _chunk(self, key: str) -> np.ndarray:
        content = self.files.map(f"{self.name}/{key}")
        if self.dtype == object:
            from numcodecs import VLenUTF8

            return VLenUTF8().decode(content)
        return content.view(self._stored_dtype).reshape(self._grid.chunk)


class MappedVectors(StoredArray):
    """An end's (n, k) eigenvectors, left on disk. Each file is checked when it is first used."""

    def tiles(self, columns: int | None = None) -> Iterator[tuple[slice, slice, np.ndarray]]:
        """The first `columns` columns as (rows, columns, view of one mapped file), row band by row band."""
        region = self._region(slice(None), slice(columns))
        self.files.prefetch(self._file_names(region))
        for key, (rows, cols), in_chunk in self._grid.cover(region):
            yield rows, cols, self._chunk(key)[in_chunk]

    def __getitem__(self, tile: tuple[slice, slice], /) -> np.ndarray:
        """A copy of the given rows and columns."""
        return self._gather(self._region(*tile))

    def leading(self, columns: int, dtype: np.dtype) -> Self:
        """The first columns, as a matrix whose slices are of type `dtype`."""
        view = copy.copy(self)
        view.shape, view.dtype = (self.shape[0], columns), dtype
        return view

    def hold(self) -> None:
        """Check every file now, and keep it readable even if the store is removed."""
        self.files.hold(self._file_names(self._region(slice(None), slice(None))))

    def is_stored_as(self, grid: Grid) -> bool:
        """Whether the files are, byte for byte, those that writing this matrix on `grid` would give."""
        whole_chunks = self.shape == self._grid.shape or self.shape[1] % grid.chunk[1] == 0
        return self.dtype == self._stored_dtype and grid.chunk == self._grid.chunk and whole_chunks

    def _region(self, *tile: slice) -> Region:
        spans = [range(length)[part] for length, part in zip(self.shape, tile, strict=True)]
        if any(span.step != 1 for span in spans):
            raise IndexError("Mapped vectors take slices without a step.")
        return tuple(slice(span.start, span.start + len(span)) for span in spans)
