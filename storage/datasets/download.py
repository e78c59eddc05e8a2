"""Fetching raw files. A file appears under its name only once it is known to be whole."""

import http.client
import logging
import shutil
import time
import urllib.request
import zipfile
from collections.abc import Sequence
from pathlib import Path

from storage.datasets.integrity import BLOCK, is_whole
from storage.datasets.source import Source
from storage.errors import InputError, ResourceError
from storage.publishing import scratch_folder
from storage.terminal import progress

ATTEMPTS = 3
TIMEOUT_SECONDS = 30

log = logging.getLogger(__name__)


def fetch(source: Source, folder: Path, names: Sequence[str]) -> None:
    """Download these files of `source` into `folder`, or say how to put them there by hand."""
    pending = list(names)
    try:
        with scratch_folder(folder / "download") as scratch:
            if source.zip_folder:
                archive = scratch / "archive.zip"
                _download(source.files[names[0]], archive)
            for name in names:
                if source.zip_folder:
                    file = _extract(archive, f"{source.zip_folder}/{name}")
                else:
                    _download(source.files[name], file := scratch / name)
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                _set_aside(folder / name)
                file.replace(folder / name)
                pending.remove(name)
    except OSError as error:
        cause = getattr(error, "reason", error)
        raise InputError(f"Could not download ({cause}). {_by_hand(source, folder, pending)}") from error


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
    return f"Put these files in {folder}, or point --data-root at a folder that has them: {listed}"


def _download(url: str, file: Path) -> None:
    for _ in range(ATTEMPTS):
        if _transfer(url, file) and is_whole(file):
            return
        log.warning("%s arrived cut off or damaged.", url)
    raise OSError(f"{ATTEMPTS} attempts gave no whole file")


def _transfer(url: str, file: Path) -> bool:
    """Whether as many bytes came as the server announced."""
    try:
        with urllib.request.urlopen(url, timeout=TIMEOUT_SECONDS) as response, file.open("wb") as out:
            size = response.length
            _check_room(file.parent, size or 0, url)
            with progress(f"Downloading {url.rsplit('/', 1)[-1][:40]}", size) as report:
                while block := response.read(BLOCK):
                    out.write(block)
                    report(out.tell())
            return size in (None, out.tell())
    except http.client.HTTPException, ConnectionResetError, TimeoutError:
        return False


def _extract(archive: Path, member: str) -> Path:
    with zipfile.ZipFile(archive) as files:
        if member not in files.namelist():
            raise OSError(f"the archive has no {member}")
        _check_room(archive.parent, files.getinfo(member).file_size, member)
        return Path(files.extract(member, archive.parent))


def _check_room(scratch: Path, size: int, what: str) -> None:
    if size > (free := shutil.disk_usage(scratch).free):
        raise ResourceError(
            f"{what} needs {size / 1e6:,.0f} MB of disk, and {scratch.parent} has {free / 1e6:,.0f} MB free. "
            "Free some space or choose another --data-root."
        )
