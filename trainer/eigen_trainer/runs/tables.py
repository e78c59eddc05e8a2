"""Writing a table as CSV or Parquet."""

from pathlib import Path
from typing import TYPE_CHECKING

from eigen_storage.system.files.outputs import replacing

if TYPE_CHECKING:
    import pyarrow as pa

SUFFIXES = (".csv", ".parquet")


def write_table(table: pa.Table, path: Path) -> None:
    import pyarrow.csv
    import pyarrow.parquet

    with replacing(path) as partial:
        if path.suffix.lower() == ".parquet":
            pyarrow.parquet.write_table(table, partial)
        else:
            pyarrow.csv.write_csv(_without_formulas(table), partial)


def _without_formulas(table: pa.Table) -> pa.Table:
    """A spreadsheet runs text that starts like a formula, even in quotes, unless an apostrophe leads.

    A signed number, such as the class -1, is no formula.
    """
    import pyarrow as pa
    import pyarrow.compute as pc

    def guarded(column: pa.ChunkedArray) -> pa.ChunkedArray:
        if not (pa.types.is_string(column.type) or pa.types.is_large_string(column.type)):
            return column
        quoted = pc.replace_substring_regex(column, r"^('*[=+\-@\t\r])", r"'\1", max_replacements=1)
        return pc.if_else(pc.match_substring_regex(column, r"^[+-]\d*\.?\d+$"), column, quoted)

    return pa.table([guarded(column) for column in table.columns], names=table.column_names)
