"""Files mapped into memory, without a file descriptor for each.

`mmap.mmap`, and so `numpy.memmap`, keeps one open for as long as the map lives, and a large store has
thousands of files. Its `trackfd=False` needs Python 3.13, which GPU hosts may not have.
"""

import ctypes
import mmap
import os
import weakref
from typing import BinaryIO

import numpy as np

_libc = ctypes.CDLL(None, use_errno=True)
_libc.mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_int64]
_libc.mmap.restype = ctypes.c_ssize_t
_libc.munmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t]
_libc.madvise.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]


def map_file(file: BinaryIO, size: int) -> np.ndarray:
    """The file's bytes, copy-on-write. They outlast the closing of the file, and its removal."""
    address = _libc.mmap(None, size, mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_PRIVATE, file.fileno(), 0)
    if address == -1:
        raise OSError(code := ctypes.get_errno(), os.strerror(code), file.name)
    pages = (ctypes.c_uint8 * size).from_address(address)
    weakref.finalize(pages, _libc.munmap, address, size).atexit = False
    return np.frombuffer(pages, np.uint8)


def release(mapped: np.ndarray) -> np.ndarray:
    """The same map, whose pages do not count as this process's memory until they are read again."""
    _libc.madvise(mapped.ctypes.data, mapped.size, mmap.MADV_DONTNEED)
    return mapped


def borrow(mapped: np.ndarray) -> np.ndarray:
    """A read-only view of a map that is kept for long, which is released when the view is gone."""
    view = np.frombuffer(mapped.data.toreadonly(), np.uint8)
    weakref.finalize(view, release, mapped)
    return view
