"""Telling a whole raw file from one that was cut off, by what its format says about its own end."""

import gzip
import json
import pickletools
import struct
import zipfile
from collections import deque
from collections.abc import Callable
from pathlib import Path

import numpy as np

from eigen_storage.errors import InputError
from eigen_storage.readers.opening import open_zip

MAT_HEADER = 128


def is_whole(path: Path, limit: int, origin: str | None = None) -> bool:
    """A file that expands past `limit` bytes is an error, which names `origin` if it came from there."""
    with path.open("rb"):  # a file that may not be read is another fault, and gets its own error
        try:
            if _expanded_size(path, limit) <= limit:
                # Planetoid's pickles are the only files without a usual suffix.
                return CHECKS.get(path.suffix, _pickle)(path)
        except MemoryError:
            raise
        except Exception:  # each parser has its own ways to fail
            return False
    raise past_limit(origin or str(path), limit)


def past_limit(what: str, limit: int) -> InputError:
    return InputError(
        f"{what} holds more than {limit / 1e9:g} GB, which no file of this data set does. "
        "Put the published file in the data root, or give a graph of your own with `edges`."
    )


def _expanded_size(path: Path, limit: int) -> int:
    """Measured in constant memory, and no further than the limit. The reader of MATLAB files has its own."""
    if path.suffix == ".gz":
        with gzip.open(path) as file:
            return file.seek(limit + 1)
    if path.suffix in (".npz", ".zip"):
        with open_zip(path) as archive:
            return sum(member.file_size for member in archive.infolist())
    return 0


def _zip(path: Path) -> bool:
    with zipfile.ZipFile(path) as archive:
        return archive.testzip() is None


def _gzip(path: Path) -> bool:
    """`_expanded_size` has read it to its end."""
    with gzip.open(path) as file:
        return bool(file.read(1))


def _lines(path: Path) -> bool:
    content = path.read_bytes()
    return content.endswith(b"\n") and not content.lstrip().startswith(b"<")  # a proxy's HTML page


def _json(path: Path) -> bool:
    return json.loads(path.read_bytes()) is not None


def _mat(path: Path) -> bool:
    """After the header, each variable is a type, a length, and that many bytes."""
    content, end = path.read_bytes(), MAT_HEADER
    order = ">" if content[:end].endswith(b"MI") else "<"
    while end < len(content):
        end += 8 + struct.unpack_from(f"{order}II", content, end)[1]
    return end == len(content) > MAT_HEADER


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
