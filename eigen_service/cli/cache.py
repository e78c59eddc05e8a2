"""`eigen-service cache`."""

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from eigen_service.cli import options
from eigen_service.cli.summary import count
from eigen_storage.errors import InputError

if TYPE_CHECKING:
    from eigen_storage.cache import Cache
    from eigen_storage.cache.upkeep import Finding

dry_run = click.option("--dry-run", is_flag=True, help="Say what would be removed, and remove nothing.")


@click.group()
def cache() -> None:
    """Look after the cache of spectra."""


@cache.command()
@options.cache
@options.as_json
def ls(cache: str | None, as_json: bool) -> None:
    """List the entries, the most recently used last."""
    from eigen_storage.cache import upkeep

    opened = _existing(cache)
    rows = [upkeep.describe(entry) for entry in upkeep.entries(opened)]
    size, saved = (sum(row[name] for row in rows) for name in ("bytes", "saved_seconds"))
    if as_json:
        click.echo(json.dumps({"cache": str(opened), "entries": rows, "bytes": size, "saved_seconds": saved}))
        return
    if rows:
        click.echo(_table([_columns(row) for row in rows]))
    used = _size(size) + ("" if opened.bound is None else f" of at most {_size(opened.bound)}")
    click.echo(f"{opened}: {_entries(len(rows))}, {used}, about {_duration(saved)} of solving saved")


@cache.command()
@click.argument("names", nargs=-1, required=True, metavar="ID_OR_GRAPH...")
@click.option("--all-users", is_flag=True, help="Let a graph's name stand for other users' entries too.")
@options.cache
@dry_run
@options.as_json
def rm(names: tuple[str, ...], all_users: bool, cache: str | None, dry_run: bool, as_json: bool) -> None:
    """Remove entries by id, or your own by their graph's name. Stores made from them stay whole."""
    from eigen_storage.cache import upkeep

    _remove(upkeep.named(_existing(cache), names, all_users), dry_run, as_json)


@cache.command()
@click.option("--max-size", type=options.Size(), help="Remove the longest unused until this fits: 50GB.")
@click.option("--older-than", type=options.Age(), help="Remove entries unused for this long: 30d.")
@options.cache
@dry_run
@options.as_json
def prune(
    max_size: int | None, older_than: float | None, cache: str | None, dry_run: bool, as_json: bool
) -> None:
    """Remove damaged entries and what dead jobs have left, and then entries by age and size."""
    from eigen_service.jobs.resuming import drop_forgotten
    from eigen_storage.cache import upkeep

    opened = _existing(cache)
    for folder in drop_forgotten(older_than, dry_run):
        click.echo(f"{_verb(dry_run)} the working files of a stopped job: {folder}", err=True)
    _remove(upkeep.to_prune(opened, max_size, older_than), dry_run, as_json)
    if not dry_run:
        upkeep.drop_expired_leases(opened)


@cache.command()
@options.cache
@options.as_json
def verify(cache: str | None, as_json: bool) -> None:
    """Check every file of every entry against its checksum, and set damaged entries aside."""
    from eigen_storage.cache import upkeep

    checked = list(upkeep.verify(_existing(cache)))
    damaged = [{"id": entry.id, "fault": fault} for entry, fault in checked if fault]
    if as_json:
        click.echo(json.dumps({"checked": len(checked), "damaged": damaged}))
    else:
        for each in damaged:
            click.echo("{id}: {fault}".format_map(each))
        click.echo(f"{_entries(len(checked))} checked, {len(damaged)} damaged")
    if damaged:
        raise click.ClickException(
            "Damaged entries are not served. `eigen-service cache prune` removes them."
        )


def _existing(address: str | None) -> Cache:
    """A mistyped address must not pass for an empty cache. Only a folder can be known not to exist, and
    that of EIGEN_CACHE may be waiting for its first entry."""
    from eigen_storage.cache import open_cache
    from eigen_storage.system.places import Folder

    opened = open_cache(address)
    typed = click.get_current_context().get_parameter_source("cache") is ParameterSource.COMMANDLINE
    if isinstance(opened.place, Folder) and typed and not opened.place.path.is_dir():
        raise InputError(f"There is no cache at {opened}: it is not a folder. Check --cache.")
    if address and not opened.shelves.files():
        click.echo(f"Nothing is cached at {opened}. If that is unexpected, check the address.", err=True)
    return opened


def _verb(dry_run: bool) -> str:
    return "Would remove" if dry_run else "Removed"


def _remove(findings: Sequence[Finding], dry_run: bool, as_json: bool) -> None:
    from eigen_storage.cache import upkeep

    rows: dict[Finding, dict[str, Any]] = {
        finding: {**upkeep.describe(finding.entry), "why": finding.why} for finding in findings
    }
    verb = _verb(dry_run)
    for finding in findings if dry_run else upkeep.remove(findings):
        row = rows[finding]
        what = f" {row['graph']}, k={row['k']}, by {row['user']}," if row["graph"] else ""
        if not as_json:
            click.echo(f"{verb} {row['id']}:{what} {_size(row['bytes'])} ({row['why']})")
    size = sum(row["bytes"] for row in rows.values())
    if as_json:
        click.echo(json.dumps({"removed": list(rows.values()), "bytes": size, "dry_run": dry_run}))
    else:
        click.echo(f"{verb} {_entries(len(rows))}, {_size(size)}")


def _columns(row: dict[str, Any]) -> dict[str, Any]:
    return {
        **{name: row[name] for name in ("id", "graph", "operator", "k", "tol")},
        "ends": row["ends"] and "+".join(row["ends"]),
        "size": _size(row["bytes"]),
        "who": row["user"] and f"{row['user']}@{row['host']}",
        "when (UTC)": row["created"] and row["created"][:16].replace("T", " "),
        "hits": row["hits"],
        "saved": _duration(row["saved_seconds"]),
        "state": row["state"],
    }


def _table(rows: list[dict[str, Any]]) -> str:
    lines = [list(rows[0]), *(["-" if cell is None else str(cell) for cell in row.values()] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths, strict=True)).rstrip() for line in lines)


def _entries(number: int) -> str:
    return count(number, "entry", "entries")


def _size(size: int) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:.1f} MB"


def _duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:,.1f} h"
