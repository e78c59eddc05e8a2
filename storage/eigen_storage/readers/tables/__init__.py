"""Tables of any kind, as columns. A file with no known suffix is a text table."""

from pathlib import Path

from eigen_storage.errors import InputError
from eigen_storage.readers.opening import suffix
from eigen_storage.readers.tables.delimited import read_delimited
from eigen_storage.readers.tables.json_table import read_json_table
from eigen_storage.readers.tables.layout import IsHeader
from eigen_storage.readers.tables.parquet import read_parquet
from eigen_storage.readers.tables.table import Table

NO_TABLES = (".mat", ".mm", ".mtx", ".npy", ".npz", ".ods", ".xls", ".xlsx")


def read_table(path: Path, encoding: str, is_header: IsHeader) -> Table:
    match suffix(path):
        case ".parquet" | ".pq":
            return read_parquet(path)
        case ".json":
            return read_json_table(path)
        case other if other in NO_TABLES:
            raise InputError(f"A table is not read from a {other} file. Save it as CSV or Parquet.")
    return read_delimited(path, encoding, is_header)
