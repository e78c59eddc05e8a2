"""A delimited text file as columns of text. What the columns mean is up to each format."""

import codecs
import csv
import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from storage.errors import InputError
from storage.readers.compression import read_bytes

NUMBER = r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"
SEPARATORS = "\t;,"


@dataclass(frozen=True, eq=False)
class Text:
    """The rows of a file. Comments and empty rows are blanked, not removed, so lines keep their numbers."""

    content: bytes
    """UTF-8, with a line feed before every line: patterns that start with one are searched for fastest."""
    comments: list[str]

    @classmethod
    def read(cls, path: Path, comment: bytes = rb"[#%]") -> Self:
        content = b"\n" + _plain(read_bytes(path))
        comments = []

        def blank(line: re.Match[bytes]) -> bytes:
            if line[1]:
                comments.append(line[1].decode(errors="replace"))
            return b"\n"

        return cls(re.sub(rb"\n(?: *(%b[^\n]*)|[ \t,;]+(?![^\n]))" % comment, blank, content), comments)

    def rows(self) -> Iterator[tuple[int, str]]:
        """Each row with its line number. Slow: for the first rows, and for finding a fault."""
        for number, line in enumerate(re.finditer(rb"\n([^\n]*)", self.content), start=1):
            if line[1]:
                yield number, line[1].decode(errors="replace")

    @cached_property
    def first_row(self) -> str:
        for _, row in self.rows():
            return row
        raise InputError("The file has no edges, so the graph has no nodes.")

    def without_first_row(self) -> Self:
        return replace(self, content=re.sub(rb"[^\n]+", b"", self.content, count=1))

    def fault(self, row: int, cause: str) -> InputError:
        """An error that quotes a row, counted from 0."""
        number, text = next(itertools.islice(self.rows(), row, None))
        return InputError(f"Line {number} ({text[:60]!r}) {cause}")

    @cached_property
    def separator(self) -> str:
        unquoted = re.sub(r'"[^"]*"', "quoted", self.first_row)
        separator = next((mark for mark in SEPARATORS if mark in unquoted), " ")
        if any(re.match(rf" *{NUMBER}[ ,;]+{NUMBER}(?![^ ,;])", part) for part in unquoted.split(separator)):
            raise self.fault(0, "mixes separators. Use one of comma, semicolon, tab or space.")
        return separator

    def split(self, row: str) -> list[str]:
        fields = next(csv.reader([row.strip(" ")], delimiter=self.separator, skipinitialspace=True))
        return [field.strip() for field in fields]

    def columns(self) -> list[pa.ChunkedArray]:
        """Every field as text without the spaces around it: `007` must not become 7, nor `NA` a gap."""
        names = [str(column) for column in range(len(self.split(self.first_row)))]
        try:
            table = pyarrow.csv.read_csv(
                pa.py_buffer(self._without_padding()),
                pyarrow.csv.ReadOptions(column_names=names),
                pyarrow.csv.ParseOptions(delimiter=self.separator),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
            )
        except pa.ArrowInvalid as error:
            raise self._first_bad_row(len(names)) or InputError(str(error).splitlines()[0]) from error
        # A quote that is never closed swallows the lines after it.
        if b'"' in self.content and (fault := self._unclosed_quote(table)):
            raise fault
        return [pc.utf8_trim_whitespace(column) for column in table.columns]

    def _without_padding(self) -> bytes:
        content, mark = self.content, self.separator.encode()
        if mark != b" ":
            return re.sub(rb'([\n%b]) +"' % mark, rb'\1"', content) if b' "' in content else content
        content = content.replace(b"\t", b" ")
        if any(padding in content for padding in (b"  ", b"\n ", b" \n")):
            content = re.sub(rb'("[^"\n]*")|( ) +', rb"\1\2", content)
            content = content.replace(b"\n ", b"\n").replace(b" \n", b"\n")
        return content.rstrip(b" ")

    def _first_bad_row(self, width: int) -> InputError | None:
        for row, (_, text) in enumerate(self.rows()):
            if "\ufffd" in text:
                return self.fault(row, "is not UTF-8. Save the file in that encoding.")
            if (found := len(self.split(text))) != width:
                return self.fault(row, f"has {found} field(s), where the first row has {width}.")
        return None

    def _unclosed_quote(self, table: pa.Table) -> InputError | None:
        rows = [pc.index(pc.match_substring(column, "\n"), True).as_py() for column in table.columns]
        found = [row for row in rows if row >= 0]
        return self.fault(min(found), "has a quote that is not closed on that line.") if found else None


def _plain(content: bytes) -> bytes:
    """UTF-8 with line feeds and no byte-order mark."""
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        try:
            content = content.decode("utf-16").encode()
        except UnicodeError as error:
            raise InputError("The file is cut off or is not valid UTF-16.") from error
    if b"\0" in content:
        raise InputError("This is neither a text file nor, by its name, a SciPy .npz matrix.")
    return content.removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n").replace(b"\r", b"\n")
