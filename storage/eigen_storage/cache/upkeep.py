"""Listing, checking and pruning a whole cache. Only files that the cache itself makes are ever touched."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from logging import getLogger
from typing import Any

from eigen_storage.cache.cache import LEASES, Cache
from eigen_storage.cache.entries import KEY, SET_ASIDE, Entry, entries_among
from eigen_storage.errors import InputError, StoreError, reason
from eigen_storage.system.files.owners import user_name
from eigen_storage.system.places import FileInfo
from eigen_storage.system.places.lease import Claim

log = getLogger(__name__)


@dataclass(frozen=True)
class Finding:
    """An entry, and what is wrong with it or why it is to go."""

    entry: Entry
    why: str


def entries(cache: Cache) -> list[Entry]:
    """Entries in every state, the longest unused first."""
    found = [entry for key, files in _shelves(cache) for entry in entries_among(files, cache.shelves, key)]
    return sorted(found, key=lambda entry: entry.last_used)


def describe(entry: Entry) -> dict[str, Any]:
    """An entry for JSON. What only a manifest can say is None where there is no whole one."""
    about = entry.attributes() or {}
    graph, provenance = about.get("graph", {}), about.get("provenance", {})
    # A hit for fewer pairs is credited with their share of the solve.
    shares = sum(min(k / about["k"], 1) for k in entry.hits) if about else 0
    state = entry.state()
    return {
        "id": entry.id,
        "state": "damaged" if state == "ready" and not about else state,
        "graph": graph.get("name"),
        **{name: graph.get(name) for name in ("nodes", "edges")},
        **{name: about.get(name) for name in ("fingerprint", "operator", "k", "tol")},
        "ends": list(about["ends"]) if about else None,
        "bytes": entry.bytes,
        **{name: provenance.get(name) for name in ("user", "host", "created", "solve_seconds")},
        "last_used": datetime.fromtimestamp(entry.last_used, UTC).isoformat(timespec="seconds"),
        "hits": len(entry.hits),
        "saved_seconds": shares * provenance.get("solve_seconds", 0),
    }


def named(cache: Cache, names: Sequence[str], all_users: bool = False) -> list[Finding]:
    """The entries with these ids, and this user's own with these graph names, since many graphs are called
    `edges`. A name that gives none is an error."""
    rows = {entry: describe(entry) for entry in entries(cache)}
    chosen: dict[Entry, None] = {}
    for name in names:
        wanted = name.casefold()
        matches = [
            entry
            for entry, row in rows.items()
            if wanted in (entry.id, (row["graph"] or entry.id).casefold())
        ]
        if not matches:
            raise InputError(f"{cache} has no entry or graph {name!r}. `eigen-service cache ls` lists them.")
        spared = [e for e in matches if not all_users and e.id != wanted and rows[e]["user"] != user_name()]
        owners = ", ".join(sorted({str(rows[entry]["user"]) for entry in spared}))
        remedy = "Give their ids, or `all_users=True`, to remove them."
        if spared == matches:
            raise InputError(f"The entries for {name!r} were computed by {owners}. {remedy}")
        if spared:
            log.info("The entries for %r that were computed by %s are kept. %s", name, owners, remedy)
        chosen |= dict.fromkeys(entry for entry in matches if entry not in spared)
    return [Finding(entry, "asked for") for entry in chosen]


def verify(cache: Cache) -> Iterator[tuple[Entry, str | None]]:
    """Hash every file of every finished entry. Yields each with its fault, and sets damaged ones aside."""
    for entry in entries(cache):
        if SET_ASIDE in entry.files:
            with suppress(FileNotFoundError):
                yield entry, entry.place.read(SET_ASIDE).decode(errors="replace")
        elif entry.is_ready:
            try:
                entry.check()
            except StoreError as error:
                if fault := entry.set_aside(error):
                    yield entry, fault
            except PermissionError as error:
                yield entry, reason(error)
            else:
                yield entry, None


def to_prune(cache: Cache, max_bytes: int | None = None, max_seconds: float | None = None) -> list[Finding]:
    """Damaged and abandoned entries, those unused for too long, and then the longest unused until the rest
    fit. Entries that are being written are left alone, and are not counted."""
    doomed, kept = [], []
    for entry in entries(cache):
        if (state := entry.state()) in ("damaged", "abandoned"):
            doomed.append(Finding(entry, state))
        elif state == "ready" and max_seconds is not None and time.time() - entry.last_used > max_seconds:
            doomed.append(Finding(entry, "unused for too long"))
        elif state == "ready":
            kept.append(entry)
    total = sum(entry.bytes for entry in kept)
    for entry in kept:
        if max_bytes is not None and total > max_bytes:
            doomed.append(Finding(entry, "over the size limit"))
            total -= entry.bytes
    return doomed


def remove(findings: Sequence[Finding]) -> Iterator[Finding]:
    """Yield each entry once it is gone. One that cannot be removed is reported after all the others."""
    failures = []
    for finding in findings:
        try:
            finding.entry.remove()
        except OSError as error:
            failures.append(f"{finding.entry.id} ({reason(error)})")
        else:
            yield finding
    if failures:
        raise StoreError(f"Could not remove {', '.join(failures)}. Ask the cache's owner to.")


def drop_expired_leases(cache: Cache) -> None:
    for key, files in _shelves(cache):
        for path, info in files.items():
            folder, _, name = path.partition("/")
            if (
                folder == LEASES
                and (claim := Claim.parse(name))
                and claim.has_expired(time.time() - info.modified)
            ):
                with suppress(PermissionError):
                    cache.shelves.remove([f"{key}/{path}"])


def _shelves(cache: Cache) -> Iterator[tuple[str, dict[str, FileInfo]]]:
    shelves: dict[str, dict[str, FileInfo]] = defaultdict(dict)
    for path, info in cache.shelves.files().items():
        key, _, name = path.partition("/")
        if KEY.fullmatch(key):
            shelves[key][name] = info
    yield from shelves.items()
