"""Columns from any kind of file, with the way back from a row to its line."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from eigen_storage.errors import InputError
from eigen_storage.readers.opening import one_line

SAMPLE = 1000
"""The rows that show what kind of thing a column holds."""
FEW_ROWS = 20
"""Among so few, numbers fall into a pattern by chance."""
ID_NAMES = ("id", "nodeid", "node")
NEO4J_ID = r".*:id(\(.*\))?"
UNNAMED = r"|unnamed:\d+(\.\d+)?|indexlevel\d+"
"""The keys that pandas and R give to their index."""
COUNTERS = ("index", "idx", "level0", "row", "rownumber", "no", "nr")
"""Names that mean row numbers at the front of a table, unless their values repeat."""


def key(name: str) -> str:
    """A column's name without what people vary, and without Neo4j's type."""
    return re.sub(r"[-_\s#%]|:(int|long|float|double|boolean|string)(\[\])?$", "", name.casefold())


@dataclass(frozen=True, eq=False)
class Places:
    """Where each row stands in its file."""

    numbers: np.ndarray | None = None
    """None counts the rows from 1."""
    unit: str = "row"

    def __call__(self, row: int) -> str:
        return f"{self.unit} {row + 1 if self.numbers is None else self.numbers[row]}"

    def take(self, rows: np.ndarray) -> Self:
        return replace(self, numbers=rows + 1 if self.numbers is None else self.numbers[rows])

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
    separator: str | None = None
    """None unless it came from a text file."""
    comments: tuple[str, ...] = ()
    """Those above the first row."""
    index: tuple[int, ...] = ()
    """The columns that the file declares to be pandas' index."""

    def __len__(self) -> int:
        return len(self.columns[0])

    @cached_property
    def keys(self) -> list[str]:
        return [key(name) for name in self.names or [""] * len(self.columns)]

    @property
    def filled(self) -> list[int]:
        """The columns that hold something, with the index first."""
        order = dict.fromkeys([*self.index, *range(len(self.columns))])
        return [at for at in order if not self.is_empty(at)]

    def with_header(self) -> Self:
        """The table with its first row as the columns' names, unless they have names."""
        if self.names is not None:
            return self
        numbers = self.places.numbers
        return replace(
            self,
            columns=[column[1:] for column in self.columns],
            names=self.row(0),
            places=replace(self.places, numbers=None if numbers is None else numbers[1:]),
        )

    def row(self, row: int) -> list[str]:
        return [str(column[row].as_py()) for column in self.columns]

    def text(self, at: int, rows: slice = slice(None)) -> pa.ChunkedArray:
        """The column as text, with gaps as empty text."""
        column = self.columns[at][rows]
        if self.separator is not None:
            return column
        try:
            if pa.types.is_floating(column.type):
                column = pc.if_else(pc.is_nan(column), None, column)
            return pc.utf8_trim_whitespace(column.cast(pa.string()).fill_null(""))
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
            raise InputError(
                f"Column {self.title(at)} is neither text nor numbers: {one_line(error)}."
            ) from error

    def sample(self, at: int) -> list[str]:
        """The first cells as text. Lists and records have none."""
        nested = pa.types.is_nested(self.columns[at].type)
        return [] if nested else self.text(at, slice(SAMPLE)).to_pylist()

    def title(self, at: int) -> str:
        return repr(self.names[at][:60]) if self.names and self.names[at] else str(at + 1)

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

    def named(self, pattern: str) -> list[int]:
        return [at for at, name in enumerate(self.keys) if re.fullmatch(pattern, name)]

    def is_empty(self, at: int) -> bool:
        column = self.columns[at]
        if self.separator is None or not len(column):
            return column.null_count == len(column)
        return not column[0].as_py() and not pc.max(pc.binary_length(column)).as_py()

    def repeats(self, at: int) -> bool:
        sample = self.sample(at)
        return len(set(sample)) < len(sample)

    def is_index(self, at: int) -> bool:
        """Whether the header marks the column as row numbers, or leaves out its name."""
        if self.names is None:
            return False
        if self.keys[at] in COUNTERS:
            in_front = (name in COUNTERS or re.fullmatch(UNNAMED, name) for name in self.keys[:at])
            return at in self.index or (all(in_front) and not self.repeats(at))
        return bool(re.fullmatch(UNNAMED, self.keys[at]))

    def titles(self, columns: Collection[int], most: int = 8) -> str:
        listed = ", ".join(self.title(at) for at in list(columns)[:most])
        return listed if len(columns) <= most else f"{listed} and {len(columns) - most:,} more"

    def notes_on(self, used: Collection[int | None], hint: str = "") -> tuple[str, ...]:
        """The table's notes, and one on the columns that hold something and were not used."""
        if not (ignored := sorted(set(self.filled) - {*used, *self.index})):
            return self.notes
        note = f"column{'s' * (len(ignored) > 1)} {self.titles(ignored)} ignored"
        return (*self.notes, note if all(map(self.is_index, ignored)) else note + hint)
