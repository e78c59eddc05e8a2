"""Fetching raw files. A file appears under its name only once it is whole, and has its pinned hash if any."""

import logging
import sys
import time
import tomllib
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import pooch

from eigen_storage.console.terminal import progress
from eigen_storage.datasets.integrity import is_whole, past_limit
from eigen_storage.datasets.source import Source
from eigen_storage.errors import InputError, reason
from eigen_storage.system.files.folders import require_disk
from eigen_storage.system.files.publishing import scratch_folder

BLOCK = 1 << 20
RETRIES = 2
NO_ROOM = "Free some space or choose another `data_root`."
HASHES = {
    f"{folder}/{name}": sha256
    for folder, files in tomllib.loads(Path(__file__).with_name("hashes.toml").read_text()).items()
    for name, sha256 in files.items()
}

log = logging.getLogger(__name__)


def fetch(source: Source, folder: Path, names: Sequence[str]) -> None:
    """Download these files of `source` into `folder`, or say how to put them there by hand."""
    pending, callers_error = list(names), sys.exception()
    try:
        # pooch replaces a file that has another hash, so it never sees the user's folder.
        with scratch_folder(folder / "download") as scratch:
            if source.zip_folder:
                archive = _download(source.files[names[0]], scratch / "archive.zip", source.limit)
            for name in names:
                if source.zip_folder:
                    file = _extract(archive, f"{source.zip_folder}/{name}", source.limit)
                else:
                    file = _download(source.files[name], scratch / name, source.limit)
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                _set_aside(folder / name)
                file.replace(folder / name)
                pending.remove(name)
    except (OSError, ValueError) as error:
        cause: BaseException = error
        while cause.__context__ and cause.__context__ is not callers_error:  # requests wraps it three times
            cause = cause.__context__
        why = reason(cause) if isinstance(cause, OSError) else str(cause).rstrip(".")
        raise InputError(f"Could not download ({why}). {_by_hand(source, folder, pending)}") from error


def _set_aside(file: Path) -> None:
    """A file that looks cut off may be one that somebody has edited."""
    if file.exists():
        kept = file.rename(file.with_name(f"{file.name}.{time.time_ns()}.damaged"))
        log.warning("The earlier file is kept as %s.", kept)


def _by_hand(source: Source, folder: Path, names: Sequence[str]) -> str:
    origins: dict[str, list[str]] = {}
    for name in names:
        url = source.files[name]
        origin = f"{source.zip_folder}/ in {url}" if source.zip_folder else url.removesuffix(name)
        origins.setdefault(origin, []).append(name)
    listed = "; ".join(f"{', '.join(files)} from {origin}" for origin, files in origins.items())
    return f"Put these files in {folder}, or point `data_root` at a folder that has them: {listed}"


def _download(url: str, file: Path, limit: int) -> Path:
    def transfer(url: str, target: str, _: pooch.Pooch) -> None:
        # Only its owner may read `target`, and it lacks the suffix that tells its format.
        with file.open("wb") as out, progress(f"Downloading {file.name}", 1) as report:
            sink = _Sink(url, out, limit, report)
            pooch.HTTPDownloader(
                chunk_size=BLOCK, headers={"Accept-Encoding": "identity"}, hooks={"response": sink.expect}
            )(url, sink, None)
        if not is_whole(file, limit, url):
            raise ValueError(f"{url} arrived cut off or damaged")
        file.replace(target)

    files = pooch.Pooch(file.parent, "", {file.name: HASHES.get(url)}, {file.name: url}, RETRIES)
    with _quiet(pooch.get_logger()):
        files.fetch(file.name, downloader=transfer)
    return file


@dataclass
class _Sink:
    """The file that a download goes into. It shows progress, and stops at the limit."""

    url: str
    file: IO[bytes]
    limit: int
    report: Callable[[float], None]
    size: int = 0

    def expect(self, response: Any, **_: Any) -> None:
        self.size = int(response.headers.get("Content-Length", 0))
        if self.size > self.limit:
            raise past_limit(self.url, self.limit)
        require_disk(Path(self.file.name).parents[1], self.size, self.url, NO_ROOM)

    def write(self, block: bytes) -> None:
        if self.file.tell() + len(block) > self.limit:
            raise past_limit(self.url, self.limit)
        self.file.write(block)
        self.report(self.file.tell() / (self.size or self.limit))

    def flush(self) -> None:
        self.file.flush()


@contextmanager
def _quiet(logger: logging.Logger) -> Iterator[None]:
    before, logger.disabled = logger.disabled, True
    try:
        yield
    finally:
        logger.disabled = before


def _extract(archive: Path, member: str, limit: int) -> Path:
    with zipfile.ZipFile(archive) as files:
        if member not in files.namelist():
            raise OSError(f"the archive has no {member}")
        require_disk(archive.parents[1], files.getinfo(member).file_size, member, NO_ROOM)
        file = Path(files.extract(member, archive.parent))
    if not is_whole(file, limit, f"{member} in the downloaded archive"):
        raise OSError(f"{member} is damaged in the archive")
    return file
