"""Single files that a command writes for the user."""

from collections.abc import Sequence
from pathlib import Path

from storage.errors import InputError


def check_output(path: Path, suffixes: Sequence[str], overwrite: bool) -> None:
    """Refuse an --out of the wrong kind, or one that is in the way."""
    if path.suffix.lower() not in suffixes:
        raise InputError(f"The name {path} must end in {' or '.join(suffixes)}.")
    if path.is_dir():
        raise InputError(f"{path} is a folder. Choose another --out.")
    if path.exists() and not overwrite:
        raise InputError(f"{path} exists. Choose another --out, or pass --overwrite.")
