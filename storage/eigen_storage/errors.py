"""Errors that a user can act on. Each message is one line that names the cause and the remedy.

A message names an argument as Python spells it, between backticks: `k`, `k=300`, `overwrite=True`.
"""

from collections.abc import Callable


class EigenError(Exception):
    """The root of every error that the commands report without a traceback."""


class InputError(EigenError):
    """A graph, file, name or setting that cannot be used as given."""


class StoreError(EigenError):
    """A store that is missing, damaged, in the way, or from a newer release."""


class ResourceError(EigenError):
    """A job that does not fit in memory or on disk, or needs something that is not installed."""


class SolverError(EigenError):
    """A solver gave up, or its answer failed the certificate."""


class DamagedError(StoreError):
    """A file of a store or cache entry that is missing, or not what its manifest lists."""

    fault: str = ""
    """The file and what is wrong with it, without the remedy."""


class RemoteError(EigenError, OSError):
    """An object store that cannot be reached, or refuses a request."""


def respelt(message: str, spell: Callable[[str, str | None], str | None]) -> str:
    """The message with each argument as `spell` gives it from its name and value, unless that gives None."""
    parts = message.split("`")
    for at in range(1, len(parts) - 1, 2):
        name, equals, value = parts[at].partition("=")
        parts[at] = spell(name, value if equals else None) or f"`{parts[at]}`"
    if len(parts) % 2 == 0:  # a lone backtick, from a user's text
        parts[-1] = "`" + parts[-1]
    return "".join(parts)


def reason(error: OSError) -> str:
    """What went wrong, to be put inside a sentence."""
    return (error.strerror or str(error)).rstrip(".")
