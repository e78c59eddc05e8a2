"""The few operations that folders and object stores share. There is no rename and no lock among them."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, Self

PARALLEL_TRANSFERS = 4


@dataclass(frozen=True)
class FileInfo:
    size: int
    modified: float
    """Seconds since the epoch, by the clock of whatever holds the file."""


class Place(ABC):
    """Files under relative names such as `top/values/c/0`. A missing one raises FileNotFoundError."""

    @property
    @abstractmethod
    def address(self) -> str:
        """An absolute path or a URL, for another process. `str` gives the place as the user wrote it."""

    @abstractmethod
    def __truediv__(self, name: str) -> Self: ...

    @abstractmethod
    def files(self) -> dict[str, FileInfo]:
        """Every file at any depth. A place that does not exist has none."""

    @abstractmethod
    def read(self, name: str) -> bytes: ...

    @abstractmethod
    def open(self, name: str) -> BinaryIO:
        """A local file with this content, which can be mapped, and stays whole if the name is removed."""

    @abstractmethod
    def write(self, name: str, content: bytes | memoryview, source: Path | None = None) -> None:
        """Make the file appear whole or not at all. `source` is a file with the same content, whose blocks
        may be shared until either is changed."""

    @abstractmethod
    def touch(self, name: str) -> None:
        """Make an empty file, or renew its time."""

    @abstractmethod
    def remove(self, names: Iterable[str]) -> None:
        """Remove those of these files that exist."""
