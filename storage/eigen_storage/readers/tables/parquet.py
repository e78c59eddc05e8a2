"""Parquet tables, with the index that pandas keeps in their metadata."""

from pathlib import Path

import numpy as np
import pyarrow as pa

from eigen_storage.errors import InputError
from eigen_storage.readers.opening import check_expansion, open_bytes, parsing
from eigen_storage.readers.tables.table import Table


def read_parquet(path: Path) -> Table:
    from pyarrow.parquet import ParquetFile

    with open_bytes(path) as file, parsing("This is not a whole Parquet file"):
        parquet = ParquetFile(file, page_checksum_verification=True)
        groups = list(map(parquet.metadata.row_group, range(parquet.num_row_groups)))
        cells = sum(group.column(at).num_values for group in groups for at in range(group.num_columns))
        check_expansion(path, max(4 * cells, sum(group.total_byte_size for group in groups)))
        table = parquet.read()
        table.validate(full=True)
        columns, names, index = table.columns, table.column_names, []
        if not columns:
            raise InputError("The file has no columns, so it gives no nodes.")
        for level in (table.schema.pandas_metadata or {}).get("index_columns", ()):
            if isinstance(level, str):
                index += [names.index(level)] if level in names else []
            # A range is not stored as a column, and is stale if another tool has dropped rows since.
            elif len(range(level["start"], level["stop"], level["step"])) == len(table):
                index.append(len(columns))
                columns.append(pa.chunked_array([np.arange(level["start"], level["stop"], level["step"])]))
                names.append(str(level["name"] or ""))
    return Table(columns, names, index=tuple(index))
