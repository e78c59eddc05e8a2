"""Output folders. Each belongs to one run or sweep, which may return to it. Nothing else is written over."""

import itertools
import json
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

import xxhash

from eigen_storage.errors import InputError
from eigen_storage.store import Store
from eigen_storage.system.files.outputs import write_json
from eigen_storage.system.locks import claims_of, locked
from eigen_trainer.config import migration
from eigen_trainer.config.configuration import FORMAT_VERSION, Config, check_version, read_table
from eigen_trainer.data.checks import RANDOM_BASES, data_fingerprint

MANIFEST = "manifest.json"
RESULT = "result.json"
_LOCK = ".lock"


class TakenError(InputError):
    """The folder holds something else, or is in use."""


@contextmanager
def claim(folder: Path, *jobs: dict[str, Any]) -> Iterator[Path]:
    """Hold a folder that is new, empty, or was made for one of `jobs`. The lock dies with the process."""
    _check_ours(folder, jobs)  # before the lock file is left among someone's files
    folder.mkdir(parents=True, exist_ok=True)

    def refuse() -> None:
        raise TakenError(f"Another process is writing to {folder}. Wait, or choose another `out`.") from None

    with locked(folder / _LOCK, refuse):
        _check_ours(folder, jobs)
        mark = {} if begun_earlier(folder) else {migration.MARK: True}
        write_json(folder / MANIFEST, {"format_version": FORMAT_VERSION, **jobs[0], **mark})
        yield folder


@contextmanager
def claim_numbered(stem: Path, *jobs: dict[str, Any]) -> Iterator[Path]:
    """The first of stem-1, stem-2, … that is free, or holds this job unfinished."""
    with ExitStack() as stack:
        for number in itertools.count(1):
            folder = stem.with_name(f"{stem.name}-{number}")
            if not (folder / RESULT).exists():
                with suppress(InputError):
                    stack.enter_context(claim(folder, *jobs))
                    break
        yield folder


def begun_earlier(folder: Path, jobs: Sequence[dict[str, Any]] = ({},)) -> bool:
    """Whether an earlier release made the folder, for one of `jobs` or by default for any."""
    with suppress(InputError):
        found = read_table(folder / MANIFEST)
        return migration.MARK not in found and any(job.items() <= found.items() for job in jobs)
    return False


def _check_ours(folder: Path, jobs: Sequence[dict[str, Any]]) -> None:
    if not folder.exists():
        return
    if not folder.is_dir():
        raise TakenError(f"{folder} is a file. Choose a new or empty folder for `out`.")
    found = read_table(folder / MANIFEST) if (folder / MANIFEST).is_file() else {}
    if not {"format_version", "kind"} <= found.keys():
        locks = (folder / _LOCK, claims_of(folder / _LOCK))
        if any(entry not in locks and not entry.match(f".{MANIFEST}.*") for entry in folder.iterdir()):
            raise TakenError(f"{folder} is not empty. Choose a new or empty folder for `out`.")
        return
    check_version(found["format_version"], folder)
    if found["kind"] != jobs[0]["kind"]:
        raise TakenError(f"{folder} holds a {found['kind']}. Choose another `out`.")
    if jobs[0]["data"] == f"{found.get('data')}{RANDOM_BASES}":
        raise TakenError(
            f"{folder} holds a {found['kind']} without node features from release 0.1.0, whose scores may "
            "come from the order of the nodes. Choose another `out` to train afresh."
        )
    if differing := min(([key for key in job if found.get(key) != job[key]] for job in jobs), key=len):
        raise TakenError(
            f"{folder} holds a {found['kind']} that differs in its {' and '.join(differing)}. "
            "Repeat its command to resume it, or choose another `out`."
        )


def folder_name(*parts: str) -> str:
    """A graph's name comes from a file, and so must not steer a path."""
    return "-".join(
        "".join(c if c.isalnum() else "-" for c in part).strip("-")[:60] for part in parts
    ).lower()


def named(parent: Path, names: Sequence[str]) -> Path:
    """The first of these folders that exists, or else the first."""
    return parent / next((name for name in names if (parent / name).exists()), names[0])


def jobs_of(kind: str, store: Store, config: Config, **facts: Any) -> list[dict[str, Any]]:
    """What a folder for this work is recognised by, once for each of the `digests`."""
    data = data_fingerprint(store)
    return [{"kind": kind, "data": data, "configuration": each, **facts} for each in digests(config)]


def digests(config: Config, **more: Any) -> list[str]:
    """Today's, and then those that earlier releases may have given the same configuration."""
    table = asdict(config)
    return [digest(each | more) for each in (table, *migration.identities(table))]


def digest(table: dict[str, Any]) -> str:
    return xxhash.xxh32_hexdigest(json.dumps(table, sort_keys=True).encode())
