"""A prefix in an object store, through fsspec. S3 is read and written, and any other only read."""

import errno
import os
import re
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any, BinaryIO, Self

from eigen_storage.errors import InputError, RemoteError, ResourceError
from eigen_storage.system.files.folders import user_cache
from eigen_storage.system.places.base import FileInfo, Place

S3 = ("s3", "s3a")
SECRET_SETTING = re.compile(r"KEY|SECRET|TOKEN|PASSWORD", re.IGNORECASE)


@dataclass(frozen=True)
class Bucket(Place):
    scheme: str
    path: str
    _fs: Any = field(repr=False, compare=False)

    @classmethod
    def at(cls, scheme: str, path: str) -> Self:
        """Credentials and the endpoint come from the environment, or from the client's own files."""
        if not path:
            raise InputError(f"{scheme}:// names no bucket. Write {scheme}://BUCKET/PATH.")
        settings = frozenset(item for item in os.environ.items() if item[0].startswith("AWS_"))
        try:
            return cls(scheme, path, _client(scheme, os.getpid(), settings))
        except ImportError as error:
            raise ResourceError(f"{scheme}:// needs a package that is missing: {error}") from None
        except (ValueError, TypeError) as error:
            raise InputError(f"Cannot use {scheme}://: {redact(str(error))}. Try s3://.") from None

    def __reduce__(self) -> tuple[Any, ...]:
        """The client stays behind, with its credentials."""
        return self.at, (self.scheme, self.path)

    def __str__(self) -> str:
        return self.address

    @property
    def address(self) -> str:
        return f"{self.scheme}://{self.path}"

    def __truediv__(self, name: str) -> Self:
        return replace(self, path=f"{self.path}/{name}")

    def files(self) -> dict[str, FileInfo]:
        """An object at this very address is listed under the empty name."""
        listing, found = {}, {}
        with suppress(FileNotFoundError), self._request():  # there is no such bucket
            listing = self._fs.find(self.address, detail=True)
        root = self._fs._strip_protocol(self.address)
        for name, info in listing.items():
            if info["type"] == "file" and not name.endswith("/"):  # consoles mark folders like this
                with suppress(FileNotFoundError), self._request():  # it alone has been removed since
                    modified = info.get("LastModified") or self._fs.modified(name)
                    found[name.removeprefix(root).removeprefix("/")] = FileInfo(
                        info["size"], modified.timestamp()
                    )
        return found

    def read(self, name: str) -> bytes:
        with self._request():
            return self._fs.cat_file(f"{self}/{name}")

    def open(self, name: str) -> BinaryIO:
        """The download has no name, so nothing is left of it however this process ends."""
        content, folder = self.read(name), user_cache()
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
        # The system's temporary folder comes second, because it is often held in memory.
        file = tempfile.TemporaryFile(dir=folder if os.access(folder, os.W_OK) else None)  # noqa: SIM115
        file.write(content)
        file.flush()
        return file

    def write(self, name: str, content: bytes | memoryview, source: Path | None = None) -> None:
        self._require_s3()
        with self._request(expected=()):
            self._fs.pipe_file(f"{self}/{name}", bytes(content))

    def touch(self, name: str) -> None:
        self.write(name, b"")

    def copy(self, source: str, target: str) -> None:
        """Within the server."""
        self._require_s3()
        with self._request():
            self._fs.cp_file(f"{self}/{source}", f"{self}/{target}")

    def remove(self, names: Iterable[str]) -> None:
        self._require_s3()
        # One by one, since a bulk request succeeds even if the server refuses some of its objects.
        for name in names:
            with suppress(FileNotFoundError), self._request():
                self._fs.rm_file(f"{self}/{name}")

    def _require_s3(self) -> None:
        """Whether a store may be replaced is read off a listing, and fsspec lets other clients give an empty
        one after an error."""
        if self.scheme not in S3:
            raise RemoteError(
                f"{self.scheme}:// is only read, since writing is tested on s3:// alone. "
                "Use the service's S3 interface, or write to a folder and copy that."
            )

    @contextmanager
    def _request(self, expected: tuple[type[Exception], ...] = (FileNotFoundError,)) -> Iterator[None]:
        """Clients raise errors of many kinds, whose text and causes may quote credentials."""
        try:
            yield
        except expected:
            raise FileNotFoundError(errno.ENOENT, "No such object", self.address) from None
        except MemoryError:
            raise
        except Exception as error:
            cause = redact(" ".join(str(error).split())).rstrip(".") or type(error).__name__
            bucket = self.path.partition("/")[0]
            raise RemoteError(f"A request to {self.scheme}://{bucket} failed: {cause}.") from None


@cache
def _client(scheme: str, process: int, settings: frozenset[tuple[str, str]]) -> Any:
    """One for each process and set of credentials. fsspec's own cache would miss a change of keys."""
    import fsspec

    options: dict[str, Any] = {"use_listings_cache": False, "skip_instance_cache": True}
    if scheme not in S3:
        return fsspec.filesystem(scheme, **options)
    # s3fs retries on top of botocore, so the defaults would multiply the wait for a dead server.
    configured = fsspec.config.conf.get("s3", {}).get("config_kwargs", {})
    options["config_kwargs"] = {"retries": {"mode": "standard", "total_max_attempts": 3}} | configured
    options["max_concurrency"] = 1  # within a file; more would cost each read a request for its size
    client = fsspec.filesystem(scheme, **options)
    client.retries = 2
    return client


def redact(text: str) -> str:
    """The text without the environment's secrets, and with each URL cut down to its host."""
    for name, value in os.environ.items():
        if SECRET_SETTING.search(name) and len(value.strip()) >= 4:
            text = text.replace(value.strip(), "***")
    text = re.sub(r"(?<![^\s\"'])[^\s:/\"']+:(?!//)\S*@", "", text)  # an endpoint written without a scheme
    text = re.sub(r"(Credential|Signature)=[^\s,\"']+", r"\1=***", text)
    return re.sub(r"(\w+://)(?:\S*@)?([^/?\s\"']*)[^\s\"']*", r"\1\2", text)
