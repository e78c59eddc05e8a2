"""Measuring what a compressed raw file expands to, in constant memory and before anything parses it."""

import gzip
import struct
import zipfile
import zlib
from collections.abc import Callable, Iterator
from itertools import accumulate
from pathlib import Path

from eigen_storage.errors import InputError

BLOCK = 1 << 20
MAT_HEADER = 128
MAT_COMPRESSED = 15


def expands_past(path: Path, limit: int) -> bool:
    return path.suffix in SIZES and any(total > limit for total in accumulate(SIZES[path.suffix](path)))


def past_limit(what: str, limit: int) -> InputError:
    return InputError(
        f"{what} holds more than {limit / 1e9:g} GB, which no file of this data set does. "
        "Put the published file in the data root, or give a graph of your own with `edges`."
    )


def _zip(path: Path) -> Iterator[int]:
    with zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            # With other methods, zipfile does not stop at the size that a member declares.
            if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise zipfile.BadZipFile("not deflated")
            yield member.file_size


def _gzip(path: Path) -> Iterator[int]:
    with gzip.open(path) as file:
        while block := file.read(BLOCK):
            yield len(block)


def _mat(path: Path) -> Iterator[int]:
    """In a MAT 5 file, each variable is a type, a length, and that many bytes, which may be a zlib stream."""
    with path.open("rb") as file:
        order = ">" if file.read(MAT_HEADER).endswith(b"MI") else "<"
        while len(tag := file.read(8)) == 8:
            kind, length = struct.unpack(f"{order}II", tag)
            content, stream = file.read(length), zlib.decompressobj()
            if kind == MAT_COMPRESSED:
                for start in range(0, len(content), 4096):  # which expand to 4 MB at most
                    yield len(stream.decompress(content[start : start + 4096]))


SIZES: dict[str, Callable[[Path], Iterator[int]]] = {".gz": _gzip, ".mat": _mat, ".npz": _zip, ".zip": _zip}
