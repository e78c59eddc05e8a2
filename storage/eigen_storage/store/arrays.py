"""Arrays read straight from a store's chunk files.

zarr-python does not map files, reads a missing chunk as zeros, and is slow to import, so it only writes.
"""

import copy
import json
import math
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import DTypeLike

from eigen_storage.store.chunks import Grid, Region
from eigen_storage.store.files import CheckedFiles
from eigen_storage.store.indexing import select
from eigen_storage.store.manifest import METADATA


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


class MappedVectors(StoredArray, NDArrayOperatorsMixin):
    """An end's (n, k) eigenvectors, left on disk. Each file is checked when it is first used.

    It acts as a read-only array. An index reads only what it reaches, and all else a copy of the whole.
    """

    ndim = 2

    def __init__(self, files: CheckedFiles, name: str) -> None:
        super().__init__(files, name)
        self._maps: dict[str, np.ndarray] = {}

    def tiles(self, columns: int | None = None) -> Iterator[tuple[slice, slice, np.ndarray]]:
        """The first `columns` columns as (rows, columns, view of one mapped file), row band by row band."""
        region = self._first(columns)
        self.files.prefetch(self._file_names(region))
        for key, (rows, cols), in_chunk in self._grid.cover(region):
            yield rows, cols, self._chunk(key)[in_chunk]

    def __getitem__(self, key: Any, /) -> np.ndarray:
        """A copy of what NumPy would select."""
        rows, columns, within = select(key, self.shape)
        return (self._gather((rows, columns)) if isinstance(rows, slice) else self._take(rows, columns))[
            within
        ]

    def __getstate__(self) -> dict[str, Any]:
        """Another process maps the files for itself."""
        return vars(self) | {"_maps": {}}

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator[np.ndarray]:
        for first in range(0, len(self), height := self._grid.chunk[0]):
            yield from self[first : first + height]

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        if copy is False:
            raise ValueError("The vectors lie in several files, so an array of them is a copy. See `tiles`.")
        return np.asarray(self.read(), dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        written = inputs[:1] if method == "at" else options.get("out", ())
        if any(isinstance(each, MappedVectors) for each in written):
            raise TypeError("A store's vectors are read-only. `numpy.asarray` gives a copy to change.")
        arrays = (each.read() if isinstance(each, MappedVectors) else each for each in inputs)
        return getattr(ufunc, method)(*arrays, **options)

    def __dlpack__(self, **options: Any) -> Any:
        """Without this, torch would ask for one number at a time."""
        return self.__array__(copy=options.get("copy")).__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return np.empty(0).__dlpack_device__()

    def __repr__(self) -> str:
        return f"MappedVectors(shape={self.shape}, dtype={self.dtype})"

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def T(self) -> np.ndarray:
        return self.read().T

    def leading(self, columns: int, dtype: np.dtype) -> Self:
        """The first columns, as a matrix whose slices are of type `dtype`."""
        view = copy.copy(self)
        view.shape, view.dtype = (self.shape[0], columns), dtype
        return view

    def hold(self) -> None:
        """Check every file now, and keep it readable even if the store is removed."""
        self.files.hold(self._file_names(self._first(None)))

    def is_stored_as(self, grid: Grid) -> bool:
        """Whether the files are, byte for byte, those that writing this matrix on `grid` would give."""
        whole_chunks = self.shape == self._grid.shape or self.shape[1] % grid.chunk[1] == 0
        return self.dtype == self._stored_dtype and grid.chunk == self._grid.chunk and whole_chunks

    def _first(self, columns: int | None) -> Region:
        return slice(0, len(self)), slice(0, len(range(self.shape[1])[:columns]))

    def _take(self, rows: np.ndarray, columns: slice) -> np.ndarray:
        """Some rows. Their files stay mapped, since a fresh map costs a page fault for each row."""
        from eigen_storage.store.rows import copy_rows

        result, height = np.empty((len(rows), columns.stop - columns.start), self.dtype), self._grid.chunk[0]
        order = rows.argsort()
        bands, offsets = np.divmod(rows[order], height)
        ends = np.bincount(bands).cumsum().tolist()
        for band, (first, last) in enumerate(pairwise([0, *ends])):
            places, own = order[first:last], offsets[first:last]
            region = slice(band * height, band * height + (last > first)), columns
            for key, (_, span), (_, in_chunk) in self._grid.cover(region):
                if key not in self._maps:
                    self.files.prefetch(self._file_names(region))
                    self._maps[key] = self._chunk(key)
                low, width = span.start - columns.start, span.stop - span.start
                copy_rows(self._maps[key], own, in_chunk.start, width, result, places, low)
        return result
