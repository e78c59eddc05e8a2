"""Options that several commands share."""

import re
from contextlib import suppress
from typing import Any

import click

from eigen_storage.console.terminal import Address, LocalPath

SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 24 * 3600, "w": 7 * 24 * 3600}

as_json = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
data_root = click.option(
    "--data-root",
    type=LocalPath(file_okay=False),
    envvar="EIGEN_DATA_ROOT",
    show_envvar=True,
    help="Where data sets are kept.  [default: your cache folder]",
)
cache = click.option(
    "--cache",
    type=Address(),
    metavar="DIR_OR_URL",
    envvar="EIGEN_CACHE",
    show_envvar=True,
    help="A shared folder, or s3://BUCKET/PATH.  [default: your cache folder]",
)


class Size(click.ParamType):
    """Bytes, written as 500MB, 8GB or 2GiB. A bare number other than 0 is likely a slip, and refused."""

    name = "size"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        from dask.utils import parse_bytes

        # Dask reads "GB" as 1GB, and takes negative sizes.
        if re.fullmatch(r"0|\s*\.?\d.*[a-zA-Z]\s*", str(value)):
            with suppress(ValueError, OverflowError):
                return parse_bytes(value)
        raise click.BadParameter(f"{value!r} is not a size such as 500MB or 8GB.", ctx, param)


class Age(click.ParamType):
    """Seconds, written as 12h or 30d. A bare number could mean either, so it is refused."""

    name = "age"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        if match := re.fullmatch(r"(\d+(?:\.\d+)?) ?([smhdw])", str(value)):
            return float(match[1]) * SECONDS[match[2]]
        raise click.BadParameter(f"{value!r} is not an age such as 12h, 30d or 8w.", ctx, param)
