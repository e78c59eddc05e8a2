"""Opening a file whether or not it is compressed, and naming it in errors."""

import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import IO

from eigen_storage.errors import InputError, reason

CODECS = {".bz2": "bz2", ".gz": "gzip", ".xz": "lzma", ".zst": "compression.zstd"}
COMPRESSED = (*CODECS, ".zip")
ANY_FILE_EXPANDS_TO = 1_000_000_000
MOST_EXPANSION = 200
"""Edge lists compress 3 to 10 times. Only a matrix that is nearly all zeros comes near this."""
PIECE = 2**24


def expansion_limit(path: Path) -> int:
    return max(ANY_FILE_EXPANDS_TO, MOST_EXPANSION * path.stat().st_size)


def check_expansion(path: Path, size: int) -> None:
    if size > (limit := expansion_limit(path)):
        raise InputError(
            f"The file expands past the limit of {limit / 1e9:.3g} GB for one of its size. "
            "If that is its true size, save it without compression."
        )


@contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    """A compressed file is expanded first, so that nothing parses one that is too large or damaged."""
    with path.open("rb") as file:
        if path.suffix.lower() not in COMPRESSED:
            yield file
            return
        with tempfile.TemporaryFile() as plain:
            for piece in _expanded(file, path.suffix.lower()):
                check_expansion(path, plain.tell() + len(piece))
                plain.write(piece)
            plain.seek(0)
            yield plain


def _expanded(file: IO[bytes], codec: str) -> Iterator[bytes]:
    opener = _only_member if codec == ".zip" else import_module(CODECS[codec]).open
    with parsing("The file is cut off or damaged"), opener(file) as content:
        while piece := content.read(PIECE):
            yield piece


def open_zip(file: IO[bytes] | Path) -> zipfile.ZipFile:
    """With other methods than deflate, `zipfile` expands all that it has read, whatever it is asked for."""
    archive = zipfile.ZipFile(file)
    if any(
        each.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for each in archive.infolist()
    ):
        raise InputError("The archive is not compressed with deflate. Unpack it, or zip it as usual.")
    return archive


def _only_member(file: IO[bytes]) -> IO[bytes]:
    archive = open_zip(file)
    names = [name for name in archive.namelist() if not name.startswith("__MACOSX/")]
    if len(names) != 1:
        raise InputError(f"The archive holds {len(names)} files. Unpack it and name one of them.")
    return archive.open(names[0])


def uncompressed(path: Path) -> Path:
    """The name that the file had before it was compressed."""
    return path.with_suffix("") if path.suffix.lower() in COMPRESSED else path


def suffix(path: Path) -> str:
    return uncompressed(path).suffix.lower()


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Put the file's name on whatever goes wrong in the block."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except OSError as error:
        raise InputError(f"{path}: {reason(error)}.") from error


@contextmanager
def parsing(failure: str) -> Iterator[None]:
    """Around a library's parser, each of which has its own ways to fail on a bad file."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        # NumPy takes whatever it does not know for a pickle, and suggests running it.
        cause = "" if "pickle" in str(error) else f" ({one_line(error)})"
        raise InputError(f"{failure}{cause}.") from error


def one_line(error: Exception) -> str:
    return " ".join(str(error).split()).rstrip(".")[:200] or type(error).__name__
