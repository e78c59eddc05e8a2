"""A text file as blocks of numbered lines, so that its whole text is never in memory."""

import io
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from eigen_storage.errors import InputError
from eigen_storage.readers.opening import one_line, open_bytes

BLOCK = 16_000_000
LONGEST_LINE = 4_000_000
MOST_COMMENTS = 10_000
BYTE_ORDER_MARK = "\ufeff"
FILLERS = ' \t,;|"'
"""What a spreadsheet's empty row is made of."""


class Line(NamedTuple):
    number: int
    text: str

    def __str__(self) -> str:
        return f"{self.number} ({self.text[:60]!r})"

    def fault(self, cause: str) -> InputError:
        return InputError(f"Line {self} {cause}")


@dataclass(frozen=True, eq=False)
class Block:
    """Consecutive rows: the lines that are neither empty nor comments."""

    numbers: np.ndarray
    rows: pa.Array
    comments: list[Line]
    """Of very many, the first ones and those just above the first row."""

    def head(self, count: int | None = None) -> list[Line]:
        return list(map(Line, self.numbers[:count].tolist(), self.rows[:count].to_pylist(), strict=True))

    def without(self, count: int) -> Self:
        return replace(self, numbers=self.numbers[count:], rows=self.rows[count:])

    def content(self) -> bytes:
        whole = pa.ListArray.from_arrays([0, len(self.rows)], self.rows)
        return pc.binary_join(whole, "\n")[0].as_buffer().to_pybytes()


def read_blocks(path: Path, encoding: str, comment_marks: str = "#%") -> tuple[Block, Iterator[Block]]:
    """The first block that has rows, with the comments up to there, and the blocks after it."""
    blocks, comments = (_rows_of(block, comment_marks) for block in all_lines(path, encoding)), []
    for block in blocks:
        comments += block.comments
        if len(block.rows):
            return replace(block, comments=comments), blocks
    raise InputError("The file has no rows, so it gives no nodes.")


def all_lines(path: Path, encoding: str) -> Iterator[Block]:
    """With the empty lines and the comments among the rows."""
    start = 1
    for text in _texts(path, encoding):
        lines = _split(text, start, encoding)
        yield Block(np.arange(start, start + len(lines), dtype=np.uint32), lines, [])
        start += len(lines)


def _rows_of(block: Block, comment_marks: str) -> Block:
    starts = pc.ascii_ltrim(block.rows, FILLERS)
    is_row, comments = np.asarray(pc.not_equal(starts, "")), []
    if any(pc.any(pc.starts_with(starts, mark)).as_py() for mark in comment_marks):
        is_comment = np.asarray(pc.match_substring_regex(block.rows, f"^ *[{comment_marks}]"))
        is_row, rows = is_row & ~is_comment, np.flatnonzero(is_comment)
        kept = np.union1d(rows[:MOST_COMMENTS], rows[rows < is_row.argmax()][-MOST_COMMENTS:])
        comments = Block(block.numbers[kept], block.rows.take(kept), []).head()
    return Block(block.numbers[is_row], block.rows.filter(is_row), comments)


def _texts(path: Path, encoding: str) -> Iterator[str]:
    try:
        # Bytes that do not decode are kept as surrogates, so that `_split` can tell their line.
        with open_bytes(path) as raw, io.TextIOWrapper(raw, encoding, "surrogateescape") as file:
            while text := file.read(BLOCK) + file.readline(LONGEST_LINE + 1):
                yield text.removeprefix(BYTE_ORDER_MARK).removesuffix("\n")
    except (LookupError, UnicodeError) as error:
        raise InputError(f"The file cannot be read as {encoding} ({one_line(error)}).") from error


def _split(text: str, start: int, encoding: str) -> pa.Array:
    try:
        content, bad = text.encode(), text.find("\0")
    except UnicodeEncodeError as error:
        bad = error.start
    if bad >= 0:
        number = start + text.count("\n", 0, bad)
        raise InputError(
            f"Line {number} is not {encoding.upper()} text. "
            "Save the file as CSV in UTF-8, or give its `encoding`, such as cp1252 or utf-16."
        )
    lines = pc.split_pattern(pa.array([content], pa.string()), "\n").values
    if (long := pc.index(pc.greater(pc.binary_length(lines), LONGEST_LINE), True).as_py()) >= 0:
        raise InputError(f"Line {start + long} is longer than the limit of {LONGEST_LINE:,} bytes.")
    return lines
