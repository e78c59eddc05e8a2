"""How an array is cut into chunk files, and in which type vectors are kept."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

VECTOR_ROWS = 32_768
VECTOR_COLUMNS = 256
CHUNK_ITEMS = VECTOR_ROWS * VECTOR_COLUMNS
SMALLEST_NARROW_BOUND = 6e-7

Region = tuple[slice, ...]


def vector_type(bound: float) -> np.dtype:
    """float32, unless its rounding errors would take up too much of this residual bound."""
    return np.dtype(np.float32 if bound >= SMALLEST_NARROW_BOUND else np.float64)


@dataclass(frozen=True)
class Grid:
    """Zarr's regular chunk grid. A chunk at the edge is stored padded to the full chunk shape."""

    shape: tuple[int, ...]
    chunk: tuple[int, ...]

    @classmethod
    def for_vectors(cls, shape: tuple[int, ...]) -> Self:
        """Narrow chunks, so that a reader of the first columns leaves the other files alone."""
        return cls(shape, (_even(shape[0], VECTOR_ROWS), _even(shape[1], VECTOR_COLUMNS)))

    @classmethod
    def for_whole_reads(cls, shape: tuple[int, ...]) -> Self:
        """As few chunks of bounded size as will do."""
        chunk: tuple[int, ...] = ()
        for length in reversed(shape):
            chunk = (_even(length, CHUNK_ITEMS // math.prod(chunk)), *chunk)
        return cls(shape, chunk)

    def cover(self, region: Region | None = None) -> Iterator[tuple[str, Region, Region]]:
        """Each chunk that meets `region`: its key, and their overlap as placed in the array and the chunk."""
        region = region or tuple(slice(0, length) for length in self.shape)
        for overlaps in itertools.product(*map(_overlaps, region, self.chunk, strict=True)):
            index, in_array, in_chunk = zip(*overlaps, strict=True)
            yield "/".join(["c", *map(str, index)]), in_array, in_chunk


def _even(length: int, limit: int) -> int:
    """The chunk length, at most `limit`, that gives the fewest chunks and then the least padding."""
    return math.ceil(length / math.ceil(length / limit)) if length else 1


def _overlaps(span: slice, size: int) -> Iterator[tuple[int, slice, slice]]:
    start = span.start
    while start < span.stop:
        index, offset = divmod(start, size)
        length = min(size - offset, span.stop - start)
        yield index, slice(start, start + length), slice(offset, offset + length)
        start += length
