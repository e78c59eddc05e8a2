"""Scattered rows of a mapped file. NumPy waits for memory at each, and copies them twice."""

from numba import njit, uint64

from eigen_storage.system import simd

AHEAD = 4


@njit(cache=True, nogil=True)
def copy_rows(source, rows, first, width, out, places, low):  # type: ignore[no-untyped-def]
    """out[places, low : low + width] = source[rows, first : first + width]."""
    for i in range(len(rows)):
        later = rows[min(i + AHEAD, len(rows) - 1)]
        for j in range(first, first + width, simd.LANES):
            simd.prefetch(source, (later, j), 1)
        row, into = source[rows[i], first:], out[places[i], low:]
        for k in range(uint64(width)):
            into[k] = row[k]
