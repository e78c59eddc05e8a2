"""Reading a file whether or not it is compressed. Its first bytes decide, not its name."""

import bz2
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path

from storage.errors import InputError

SUFFIXES = (".bz2", ".gz", ".xz", ".zip", ".zst")
DAMAGE = (EOFError, OSError, ValueError, lzma.LZMAError, zipfile.BadZipFile, zlib.error)


def without_compression_suffix(path: Path) -> Path:
    return path.with_suffix("") if path.suffix.lower() in SUFFIXES else path


def read_bytes(path: Path) -> bytes:
    content = path.read_bytes()
    for magic, decompress in DECOMPRESSORS.items():
        if content.startswith(magic):
            try:
                return decompress(content)
            except DAMAGE as error:
                raise InputError(f"The compressed file is cut off or damaged ({error}).") from error
    return content


def _unzip(content: bytes) -> bytes:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        if len(names := archive.namelist()) != 1:
            raise InputError(f"The archive holds {len(names)} files. Unpack it and name the edge file.")
        return archive.read(names[0])


def _unzstd(content: bytes) -> bytes:
    import pyarrow as pa

    return pa.input_stream(pa.py_buffer(content), compression="zstd").read()


DECOMPRESSORS: dict[bytes, Callable[[bytes], bytes]] = {
    b"\x1f\x8b": gzip.decompress,
    b"BZh": bz2.decompress,
    b"\xfd7zXZ\x00": lzma.decompress,
    b"PK\x03\x04": _unzip,
    b"\x28\xb5\x2f\xfd": _unzstd,
}
