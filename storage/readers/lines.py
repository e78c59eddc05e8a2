"""A text file as blocks of numbered lines, so that its whole text is never in memory."""

import io
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from storage.errors import InputError
from storage.readers.opening import one_line, open_bytes

BLOCK = 16_000_000
LONGEST_LINE = 4_000_000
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

    def head(self, count: int | None = None) -> list[Line]:
        return list(map(Line, self.numbers[:count].tolist(), self.rows[:count].to_pylist(), strict=True))

    def without(self, count: int) -> Self:
        return replace(self, numbers=self.numbers[count:], rows=self.rows[count:])

    def content(self) -> bytes:
        whole = pa.ListArray.from_arrays([0, len(self.rows)], self.rows)
        return pc.binary_join(whole, "\n")[0].as_buffer().to_pybytes()


def read_blocks(path: Path, encoding: str, comment_marks: str = "#%") -> tuple[Block, Iterator[Block]]:
    """The first block that has rows, with all the comments up to there, and the blocks after it."""
    blocks, comments = _blocks(path, encoding, comment_marks), []
    for block in blocks:
        comments += block.comments
        if len(block.rows):
            return replace(block, comments=comments), blocks
    raise InputError("The file has no rows, so it gives no nodes.")


def _blocks(path: Path, encoding: str, comment_marks: str) -> Iterator[Block]:
    start = 1
    for text in _texts(path, encoding):
        lines = _split(text, start, encoding)
        numbers = np.arange(start, start + len(lines), dtype=np.uint32)
        start += len(lines)
        is_row, comments = pc.not_equal(pc.ascii_ltrim(lines, FILLERS), ""), []
        if any(mark in text for mark in comment_marks):
            is_comment = pc.match_substring_regex(lines, f"^ *[{comment_marks}]")
            comments = Block(numbers[np.asarray(is_comment)], lines.filter(is_comment), []).head()
            is_row = pc.and_not(is_row, is_comment)
        yield Block(numbers[np.asarray(is_row)], lines.filter(is_row), comments)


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
            "Save the file as CSV in UTF-8, or give its --encoding, such as cp1252 or utf-16."
        )
    lines = pc.split_pattern(pa.array([content], pa.string()), "\n").values
    if (long := pc.index(pc.greater(pc.binary_length(lines), LONGEST_LINE), True).as_py()) >= 0:
        raise InputError(f"Line {start + long} is longer than the limit of {LONGEST_LINE:,} bytes.")
    return lines
