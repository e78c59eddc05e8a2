"""Where this user's downloads and caches live, and whether a folder has room."""

import errno
import hashlib
import shutil
from contextlib import suppress
from pathlib import Path

import platformdirs

from eigen_storage.errors import InputError, ResourceError


def expand_home(path: Path | str) -> Path:
    """Shells leave `~` as it is in `--out=~/x` and in .env files. Like them, pass over an unknown `~user`.

    An empty path is what an unset variable leaves, and is never taken for the working folder or a default.
    """
    if not str(path).strip():
        raise InputError("A path or URL is empty. Give one, or leave it out to get the default.")
    with suppress(RuntimeError):
        return Path(path).expanduser()
    return Path(path)


def real_path(path: Path) -> Path:
    """`Path.resolve`, which passes over a loop of links in silence."""
    try:
        path.stat()
    except OSError as error:
        if error.errno == errno.ELOOP:
            raise InputError(f"{path} leads into a loop of symbolic links. Remove or correct them.") from None
    return path.resolve()


def require_disk(folder: Path, size: int, what: str, remedy: str) -> None:
    if size > (free := shutil.disk_usage(folder).free):
        raise ResourceError(
            f"{what} needs about {size / 1e6:,.0f} MB of disk, and {folder} has {free / 1e6:,.0f} MB free. "
            f"{remedy}"
        )


def user_cache() -> Path:
    """The user's cache folder for this product. It may not exist yet."""
    return platformdirs.user_cache_path("eigen-service")


def folder_for(url: str, purpose: str) -> Path:
    """A path in the user's cache folder for local files that belong to a URL."""
    return user_cache() / purpose / hashlib.sha256(url.encode()).hexdigest()[:16]
