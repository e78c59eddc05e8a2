"""Parquet tables."""

from pathlib import Path

import pyarrow as pa

from storage.errors import InputError
from storage.readers.opening import one_line, open_bytes
from storage.readers.table import Table


def read_parquet(path: Path) -> Table:
    from pyarrow.parquet import ParquetFile

    try:
        with open_bytes(path) as file:
            table = ParquetFile(file).read()
    except pa.ArrowException as error:
        raise InputError(f"This is not a whole Parquet file ({one_line(error)}).") from error
    if not table.columns:
        raise InputError("The file has no columns, so it gives no nodes.")
    return Table(table.columns, table.column_names)
