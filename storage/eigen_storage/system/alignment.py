"""Arrays for vector instructions, which are slower across two cache lines."""

from math import prod

import numpy as np
from numpy.typing import DTypeLike

CACHE_LINE = 64


def empty(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """An array that starts on a cache line, which `numpy.empty` does not promise."""
    size = prod(shape) * np.dtype(dtype).itemsize
    raw = np.empty(size + CACHE_LINE, np.uint8)
    start = -raw.ctypes.data % CACHE_LINE
    return raw[start : start + size].view(dtype).reshape(shape)
