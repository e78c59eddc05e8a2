"""Options that several commands share."""

from pathlib import Path
from typing import Any

import click

as_json = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
data_root = click.option(
    "--data-root",
    type=click.Path(file_okay=False, path_type=Path),
    envvar="EIGEN_DATA_ROOT",
    show_envvar=True,
    help="Where data sets are kept.  [default: your cache folder]",
)


class Size(click.ParamType):
    """Bytes, written as 500MB, 8GB or 2GiB."""

    name = "size"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        from dask.utils import parse_bytes

        try:
            return parse_bytes(value)
        except (ValueError, OverflowError):
            self.fail(f"{value!r} is not a size such as 500MB or 8GB.", param, ctx)
