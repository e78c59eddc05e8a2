"""Who may read and write a file or folder, which stays as it was when that is replaced."""

import os
import stat
import sys
from contextlib import suppress
from pathlib import Path

ACCESS_LISTS = ("system.posix_acl_access", "system.posix_acl_default")


def is_read_only(path: Path) -> bool:
    """A rename would replace it all the same, and root may write anything, so the mode bits count too."""
    with suppress(FileNotFoundError, NotADirectoryError):
        return not (path.stat().st_mode & stat.S_IWUSR and os.access(path, os.W_OK, effective_ids=True))
    return False


def copy_access(old: Path, new: Path) -> None:
    """Give `new` the owner, group and permissions of `old`, as far as this user and file system can."""
    with suppress(OSError):
        status = old.stat()
        mode = stat.S_IMODE(status.st_mode) | stat.S_IWUSR  # so that `new` can still be discarded
        with suppress(OSError):  # only root can give a file away
            os.chown(new, status.st_uid, -1)
        try:
            os.chown(new, -1, status.st_gid)
        except OSError:  # the writer's own group gets only what it had before: the rights of others
            mode = mode & ~stat.S_IRWXG | (mode & stat.S_IRWXO) << 3
        _copy_access_lists(old, new)
        new.chmod(mode)


def copy_access_within(old: Path, new: Path) -> None:
    """`copy_access` for all that two folders hold. A name that is new follows the most private old one."""
    models = {entry.relative_to(old): entry for entry in old.rglob("*") if not entry.is_symlink()}
    most_private = {entry.is_dir(): entry for entry in sorted(models.values(), key=_openness, reverse=True)}
    for entry in new.rglob("*"):
        if model := models.get(entry.relative_to(new), most_private.get(entry.is_dir())):
            copy_access(model, entry)


def _openness(path: Path) -> int:
    with suppress(FileNotFoundError):  # another writer has just replaced its folder
        return (path.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO)).bit_count()
    return 0


def _copy_access_lists(old: Path, new: Path) -> None:
    """Beside a list, the group's bits are the limit for all whom it names, and not the group's own rights."""
    if sys.platform == "linux":
        for name in ACCESS_LISTS:
            with suppress(OSError):  # one that `new` has inherited from its folder
                os.removexattr(new, name)
            with suppress(OSError):
                os.setxattr(new, name, os.getxattr(old, name))
