"""The commands that only look: `info`, `verify`, `plot` and `datasets`."""

import json
from dataclasses import asdict
from pathlib import Path

import click

from eigen_service.cli import options
from eigen_service.cli.summary import describe
from eigen_storage.console.terminal import PATH, overwrite_option


@click.command()
@click.argument("store")
@options.as_json
def info(store: str, as_json: bool) -> None:
    """Describe the store in a folder or at a URL."""
    from eigen_storage.store import open_store

    summary = open_store(store).summary()
    click.echo(json.dumps({"store": store, **summary}) if as_json else describe(store, summary))


@click.command()
@click.argument("store")
@options.as_json
def verify(store: str, as_json: bool) -> None:
    """Check a store from scratch: checksums, residuals, orthonormality, and that no pair is missing."""
    from eigen_storage.store import open_store

    opened = open_store(store)

    from eigen_service.certify.verification import verify_store

    verdict = verify_store(opened)
    if as_json:
        click.echo(json.dumps({"store": store, "verified": True, **asdict(verdict)}))
    else:
        click.echo(
            f"{store} is right: checksums match, residuals ≤ {verdict.worst_residual:.1e}, "
            f"orthonormal to {verdict.orthogonality:.1e}, and the probe found nothing missing."
        )


@click.command()
@click.argument("store")
@click.option(
    "--out", type=PATH, default="spectrum.png", show_default=True, help="A .png, .svg or .pdf file."
)
@overwrite_option
def plot(store: str, out: Path, overwrite: bool) -> None:
    """Draw a store's eigenvalues and residuals."""
    from eigen_storage.store import open_store

    opened = open_store(store)

    from eigen_service.cli.plot import plot

    plot(opened, out, overwrite)
    click.echo(f"Wrote {out}")


@click.command()
@options.data_root
@options.as_json
def datasets(data_root: Path | None, as_json: bool) -> None:
    """List the public graphs that --dataset takes."""
    from eigen_storage.datasets import catalogue

    listings = catalogue(data_root)
    if as_json:
        click.echo(json.dumps({"datasets": [asdict(listing) for listing in listings]}))
        return
    width = max(len(listing.name) for listing in listings)
    for each in listings:
        click.echo(
            f"{each.name:{width}}  {'ready' if each.present else 'to download':11}  {each.description}"
        )
