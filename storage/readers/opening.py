"""Opening a file whether or not it is compressed, and naming it in errors."""

import bz2
import gzip
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from storage.errors import InputError


def _open_zip(path: Path) -> IO[bytes]:
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not name.startswith("__MACOSX/")]
        if len(names) != 1:
            raise InputError(f"The archive holds {len(names)} files. Unpack it and name one of them.")
        return archive.open(names[0])


OPENERS: dict[str, Callable[[Path], Any]] = {
    ".bz2": bz2.open,
    ".gz": gzip.open,
    ".xz": lzma.open,
    ".zip": _open_zip,
    ".zst": lambda path: pa.input_stream(path, compression="zstd"),
}


def open_bytes(path: Path) -> IO[bytes]:
    opener = OPENERS.get(path.suffix.lower())
    return opener(path) if opener else path.open("rb")


def uncompressed(path: Path) -> Path:
    """The name that the file had before it was compressed."""
    return path.with_suffix("") if path.suffix.lower() in OPENERS else path


def suffix(path: Path) -> str:
    return uncompressed(path).suffix.lower()


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Put the file's name on whatever goes wrong in the block."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except (OSError, EOFError, lzma.LZMAError, zipfile.BadZipFile, zlib.error) as error:
        cause = getattr(error, "strerror", None) or f"The file is cut off or damaged ({one_line(error)})"
        raise InputError(f"{path}: {cause}.") from error


def one_line(error: Exception) -> str:
    return " ".join(str(error).split()).rstrip(".")[:200]
