"""Columns from any kind of file, with the way back from a row to its line."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from storage.errors import InputError
from storage.readers.opening import one_line

ID_NAMES = ("id", "nodeid", "node")
UNNAMED = r"|unnamed:\d+(\.\d+)?|indexlevel\d+"
"""The keys that pandas and R give to their index."""
COUNTERS = ("index", "idx", "level0", "row", "rownumber", "no", "nr")
"""Names that mean row numbers at the front of a table, and may be features further on."""


def key(name: str) -> str:
    """A column's name without what people vary."""
    return re.sub(r"[-_\s#%]", "", name.casefold())


@dataclass(frozen=True, eq=False)
class Places:
    lines: np.ndarray | None = None
    """Each row's line in a text file. Other files have only rows, counted from 1."""

    def __call__(self, row: int) -> str:
        return f"row {row + 1}" if self.lines is None else f"line {self.lines[row]}"

    def fault(self, row: int, cause: str) -> InputError:
        return InputError(f"{self(row).capitalize()} {cause}")


@dataclass(frozen=True, eq=False)
class Table:
    columns: list[pa.ChunkedArray]
    """From a text file, text without the spaces around it: `007` must not become 7, nor `NA` a gap."""
    names: list[str] | None = None
    """None if the first row is not known to be a header, and so is still among the rows."""
    places: Places = field(default_factory=Places)
    notes: tuple[str, ...] = ()
    spreadsheet: bool = False
    """Whether it is laid out as spreadsheets and pandas write: no comments, and not split at spaces."""

    def __len__(self) -> int:
        return len(self.columns[0])

    @property
    def keys(self) -> list[str]:
        return [key(name) for name in self.names or [""] * len(self.columns)]

    def with_header(self) -> Self:
        """The table with its first row as the columns' names, unless they have names."""
        if self.names is not None:
            return self
        lines = self.places.lines
        return replace(
            self,
            columns=[column[1:] for column in self.columns],
            names=self.row(0),
            places=Places(None if lines is None else lines[1:]),
        )

    def row(self, row: int) -> list[str]:
        return [str(column[row].as_py()) for column in self.columns]

    def text(self, at: int, rows: int | None = None) -> pa.ChunkedArray:
        """The column's first rows as text, with gaps as empty text."""
        column = self.columns[at][:rows]
        if self.places.lines is not None:
            return column
        try:
            if pa.types.is_floating(column.type):
                column = pc.if_else(pc.is_nan(column), None, column)
            return pc.utf8_trim_whitespace(column.cast(pa.string()).fill_null(""))
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
            raise InputError(
                f"Column {self.title(at)} is neither text nor numbers: {one_line(error)}."
            ) from error

    def title(self, at: int) -> str:
        return repr(self.names[at]) if self.names and self.names[at] else str(at + 1)

    def find(self, chosen: str | None, usual: Iterable[str] = ()) -> int | None:
        """The column that the user chose, or else the first of the usual names that is there."""
        keys = self.keys
        for name in usual if chosen is None else [key(chosen)]:
            if keys.count(name) > 1 and name:
                raise InputError(f"{keys.count(name)} columns are named {name!r}. Rename all but one.")
            if name in keys and name:
                return keys.index(name)
        if chosen is None:
            return None
        if chosen.isdecimal() and 1 <= int(chosen) <= len(keys):
            return int(chosen) - 1
        raise InputError(f"There is no column {chosen!r}. The columns are {self.titles(range(len(keys)))}.")

    def is_empty(self, at: int) -> bool:
        column = self.columns[at]
        if column.type != pa.string():
            return column.null_count == len(column)
        return not column[0].as_py() and not pc.max(pc.binary_length(column)).as_py()

    def is_index(self, at: int) -> bool:
        """Whether the header marks the column as row numbers, or leaves out its name."""
        if self.names is None:
            return False
        name = key(self.names[at])
        return bool(re.fullmatch(UNNAMED, name)) or (name in COUNTERS and all(map(self.is_index, range(at))))

    def titles(self, columns: Collection[int], most: int = 8) -> str:
        listed = ", ".join(self.title(at) for at in list(columns)[:most])
        return listed if len(columns) <= most else f"{listed} and {len(columns) - most:,} more"

    def notes_on(self, used: Collection[int | None], hint: str = "") -> tuple[str, ...]:
        """The table's notes, and one on the columns that hold something and were not used."""
        unused = sorted(set(range(len(self.columns))) - set(used))
        if not (ignored := [at for at in unused if not self.is_empty(at)]):
            return self.notes
        note = f"column{'s' * (len(ignored) > 1)} {self.titles(ignored)} ignored"
        return (*self.notes, note if all(map(self.is_index, ignored)) else note + hint)
