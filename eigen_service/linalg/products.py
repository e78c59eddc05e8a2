"""Dense products with tall stacks, on processors.

BLAS copies its operands before it multiplies them, which for a product with sixteen columns costs as much
as the arithmetic. These kernels stream the tall operand once instead, and use each of its numbers for two
panels at a time. They address a stack by row: row i of panel p is row p·n + i.
"""

from typing import Any

import numba
import numpy as np
from numba import njit, prange

from eigen_service.linalg import layout
from eigen_service.linalg.layout import WIDTH
from eigen_storage.system import alignment, simd
from eigen_storage.system.simd import add_to, band, load, madd, prefetch, store, zeros
from eigen_storage.system.threads import parallel_kernel

TILE = 64
"""Rows per tile: the tiles of a whole basis fit in the second-level cache."""
RUN = 128
"""Rows that are summed in the stack's precision, before their sum is added in float64."""


def overlap(stack: np.ndarray, others: np.ndarray) -> np.ndarray:
    _check(stack, others)
    sums = np.zeros((numba.get_num_threads(), len(others), len(stack) * WIDTH, WIDTH))
    _overlap(stack, others, sums)
    return np.hstack(list(sums.sum(axis=0)))


def combine(stack: np.ndarray, mix: np.ndarray, out: np.ndarray, add: bool = False) -> None:
    _check(stack, out)
    blocks = layout.stack_of(mix, stack.dtype).reshape(len(out), len(stack), WIDTH, WIDTH)
    tiles = alignment.empty((numba.get_num_threads(), len(out), TILE, WIDTH), out.dtype)
    _combine(stack, blocks, np.asarray(blocks.any(axis=(2, 3))), out, add, tiles)


def _check(one: np.ndarray, other: np.ndarray) -> None:
    """The kernels check no bounds."""
    assert one.shape[1:] == other.shape[1:]
    assert one.flags.c_contiguous
    assert other.flags.c_contiguous


@parallel_kernel
def _overlap(stack: np.ndarray, others: np.ndarray, sums: np.ndarray) -> None:
    (panels, n, _), parts, height = stack.shape, len(sums), len(band(stack)) // simd.ROW_VECTORS
    for part in prange(parts):
        end = n * (part + 1) // parts
        for first in range(n * part // parts, end, RUN):
            rows = min(RUN, end - first)
            for p in range(panels):
                upcoming = (p + 1) * n + first if p + 1 < panels else first + rows
                for q in range(0, len(others), 2):
                    both, target = q + 1 < len(others), ((part * len(others) + q) * panels + p) * WIDTH
                    for j in range(0, WIDTH, height):
                        window = (p * n + first) * WIDTH + j, 1, WIDTH, upcoming + j * RUN // WIDTH
                        one, two = _multiply(stack, window, others, q * n + first, rows, n if both else 0)
                        add_to(sums, target + j, one)
                        if both:
                            add_to(sums, target + panels * WIDTH + j, two)


@parallel_kernel
def _combine(
    stack: np.ndarray, blocks: np.ndarray, used: np.ndarray, out: np.ndarray, add: bool, tiles: np.ndarray
) -> None:
    (panels, n, _), parts, height = stack.shape, len(tiles), len(band(stack)) // simd.ROW_VECTORS
    for part in prange(parts):
        end, own = n * (part + 1) // parts, part * len(out) * TILE
        for first in range(n * part // parts, end, TILE):
            rows = min(TILE, end - first)
            whole = rows - rows % height
            for q in range(len(out)):
                for i in range(rows):
                    store(tiles, own + q * TILE + i, load(out, q * n + first + i) if add else zeros(out))
            for q in range(0, len(out), 2):
                both, target = q + 1 < len(out), own + q * TILE
                for p in range(panels):
                    if used[q, p] or (both and used[q + 1, p]):
                        upcoming = (p + 1) * n + first if p + 1 < panels else first + rows
                        block, apart = (q * panels + p) * WIDTH, panels * WIDTH if both else 0
                        for i in range(0, whole, height):
                            window = (p * n + first + i) * WIDTH, WIDTH, 1, upcoming + i
                            one, two = _multiply(stack, window, blocks, block, WIDTH, apart)
                            add_to(tiles, target + i, one)
                            if both:
                                add_to(tiles, target + TILE + i, two)
            for q in range(len(out)):
                for i in range(whole, rows):
                    for j in range(panels * WIDTH):
                        entry, row = stack[j // WIDTH, first + i, j % WIDTH], own + q * TILE + i
                        store(tiles, row, madd(entry, load(blocks, q * panels * WIDTH + j), load(tiles, row)))
            for q in range(len(out)):
                for i in range(rows):
                    store(out, q * n + first + i, load(tiles, own + q * TILE + i))


@njit(inline="always")
def _multiply(
    stack: np.ndarray, window: tuple[int, int, int, int], others: np.ndarray, row: int, depth: int, apart: int
) -> tuple[Any, Any]:
    """The bands M·others[row : row + depth] and, unless `apart` is 0, the same so many rows further on.

    The window is M[r, d] = stack.flat[first + r·down + d·across], and the row where the next one starts,
    which is fetched from memory meanwhile.
    """
    first, down, across, upcoming = window
    one = two = band(stack)
    for d in range(depth):
        prefetch(stack, upcoming + d * (len(one) // simd.ROW_VECTORS) // WIDTH)
        one = simd.outer_items(stack, (first + d * across,), down, load(others, row + d), one)
        if apart:
            two = simd.outer_items(stack, (first + d * across,), down, load(others, row + apart + d), two)
    return one, two
