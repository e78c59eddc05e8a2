"""Where studies are kept: a journal file in the sweep's folder, or a database."""

import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import unquote

import optuna
from optuna.storages import BaseStorage, JournalStorage, RDBStorage
from optuna.storages.journal import JournalFileBackend

from eigen_storage.errors import InputError, ResourceError

JOURNAL = "study.journal"


def journal(folder: Path) -> BaseStorage:
    """The caller holds the folder, so nobody else is writing."""
    path = folder / JOURNAL
    with path.open("ab+") as file:  # drop a last line that a crash or a full disk cut short
        file.seek(0)
        file.truncate(file.read().rfind(b"\n") + 1)
    # Optuna's own lock is a file that outlives a killed process, and then stalls the next for half a minute.
    return JournalStorage(JournalFileBackend(str(path), lock_obj=threading.Lock()))  # type: ignore[arg-type]


@contextmanager
def database(url: str) -> Iterator[BaseStorage]:
    """Any failure of the database inside the block becomes one line, without the URL's secrets."""
    from sqlalchemy import make_url
    from sqlalchemy.exc import ArgumentError, SQLAlchemyError

    try:
        make_url(url).get_dialect()
    except ArgumentError, ValueError:
        raise InputError("`storage` must be a database URL, such as postgresql://USER@HOST/NAME.") from None
    try:
        storage = RDBStorage(url, engine_kwargs={"pool_pre_ping": True, "hide_parameters": True})
    except Exception as error:  # each driver has its own errors, and any of them may quote the URL
        raise _unusable(error, url) from None
    try:
        yield storage
    except (SQLAlchemyError, optuna.exceptions.StorageInternalError) as error:
        raise _unusable(error, url) from None
    finally:
        storage.engine.dispose()


def _unusable(error: BaseException, url: str) -> ResourceError:
    while error.__cause__:
        error = error.__cause__
    cause = without_secrets(str(error), url).partition("\n")[0].rstrip(".")
    remedy = "Install its driver." if isinstance(error, ImportError) else "Check `storage`."
    return ResourceError(f"Cannot use the study database: {cause}. {remedy}")


def without_secrets(text: str, url: str) -> str:
    """Hide the URL's user, password and query values. They are hidden piece by piece, because an unescaped
    @ or / in a password makes drivers quote part of it as the host or the database.

    >>> without_secrets("no host 'ss@db' for ann", "postgresql://ann:pw@ss@db/x")
    "no host '***@db' for ***"
    """
    rest = url.partition("://")[2]
    secrets = [*re.split(r"[:@/?]", rest.rpartition("@")[0]), *re.findall(r"[?&][^=&]*=([^&]*)", rest)]
    for secret in sorted({*secrets, *map(unquote, secrets)} - {""}, key=len, reverse=True):
        text = text.replace(secret, "***")
    return text
