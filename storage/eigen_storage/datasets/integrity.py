"""Telling a whole raw file from one that was cut off, by what its format says about its own end."""

import gzip
import json
import pickletools
import zipfile
from collections import deque
from collections.abc import Callable
from pathlib import Path

import numpy as np

from eigen_storage.datasets.expansion import expands_past, past_limit
from eigen_storage.errors import InputError


def is_whole(path: Path, limit: int, origin: str | None = None) -> bool:
    """A file that expands past `limit` bytes is an error, which names `origin` if it came from there."""
    with path.open("rb"):  # a file that may not be read is another fault, and gets its own error
        try:
            if expands_past(path, limit):
                raise past_limit(origin or str(path), limit)
            # Planetoid's pickles are the only files without a usual suffix.
            return CHECKS.get(path.suffix, _pickle)(path)
        except MemoryError, ImportError, InputError:
            raise
        except Exception:  # each parser has its own ways to fail
            return False


def _zip(path: Path) -> bool:
    with zipfile.ZipFile(path) as archive:
        return archive.testzip() is None


def _gzip(path: Path) -> bool:
    """`expands_past` has read it to its end."""
    with gzip.open(path) as file:
        return bool(file.read(1))


def _lines(path: Path) -> bool:
    content = path.read_bytes()
    return content.endswith(b"\n") and not content.lstrip().startswith(b"<")  # a proxy's HTML page


def _json(path: Path) -> bool:
    return json.loads(path.read_bytes()) is not None


def _mat(path: Path) -> bool:
    from scipy.io import loadmat

    return bool(loadmat(path, spmatrix=False))


def _npy(path: Path) -> bool:
    with path.open("rb") as file:
        np.lib.format.read_magic(file)
        shape, _, dtype = np.lib.format.read_array_header_1_0(file)
        if dtype.hasobject:
            return _pickle(path, start=file.tell())
        return path.stat().st_size >= file.tell() + int(np.prod(shape)) * dtype.itemsize


def _pickle(path: Path, start: int = 0) -> bool:
    """Walks to the last opcode without running any."""
    return bool(deque(pickletools.genops(path.read_bytes()[start:]), maxlen=1))


CHECKS: dict[str, Callable[[Path], bool]] = {
    ".gz": _gzip,
    ".index": _lines,
    ".json": _json,
    ".mat": _mat,
    ".npy": _npy,
    ".npz": _zip,
    ".txt": _lines,
    ".zip": _zip,
}
