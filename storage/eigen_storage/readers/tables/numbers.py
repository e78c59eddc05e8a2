"""Columns of text as numbers, written with a decimal point or a decimal comma."""

import re
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from eigen_storage.errors import InputError
from eigen_storage.readers.tables.table import SAMPLE, Table

EXPONENT = r"(?:[eE][+-]?\d+)?"
NUMBER = rf"[+-]?(?:\d+(?:\.\d*)?|\.\d+){EXPONENT}"
THOUSANDS = {".": ",", ",": "."}
"""For each decimal mark, the mark that groups digits beside it."""


def is_number(text: str) -> bool:
    return re.fullmatch(NUMBER, text.replace(",", ".", 1)) is not None


def read_numbers(table: Table, columns: Sequence[int], decimal: str | None, remedy: str = "") -> np.ndarray:
    """(rows, columns) finite float64. One decimal mark holds for all, so a column can settle the others."""
    values = np.empty((len(columns), len(table)))
    irregular = [place for place, at in enumerate(columns) if not _cast(table.columns[at], values[place])]
    written = [place for place, at in enumerate(columns) if not _is_numeric(table.columns[at].type)]
    text = [columns[place] for place in written]
    if text and (irregular or decimal == "," or (decimal is None and _may_group(table, text))):
        values[written] = _parse(table, text, decimal, remedy)
    if not (finite := np.isfinite(values)).all():
        row, place = np.argwhere(~finite.T)[0]
        raise _fault(table, int(row), columns[place], f"where a finite number belongs.{remedy}")
    return values.T


def pattern(mark: str) -> str:
    """A number with this decimal mark, and perhaps the other one between its thousands."""
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{THOUSANDS[mark]}]\d{{3}})+)"
    return rf"^[+-]?(?:{whole}(?:[{mark}]\d*)?|[{mark}]\d+){EXPONENT}$"


def _cells(table: Table, columns: Sequence[int], rows: slice = slice(None)) -> pa.ChunkedArray:
    """Column after column."""
    return pa.chunked_array([chunk for at in columns for chunk in table.text(at, rows).chunks], pa.string())


def _may_group(table: Table, columns: list[int]) -> bool:
    """Whether there are points, and the first rows do not rule out that they mark thousands."""
    fits = pc.match_substring_regex(_cells(table, columns, slice(SAMPLE)), pattern(","))
    return pc.all(fits).as_py() and pc.any(pc.match_substring(_cells(table, columns), ".")).as_py()


def _is_numeric(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind)


def _cast(column: pa.ChunkedArray, out: np.ndarray) -> bool:
    """The quick way, for numbers as programs write them."""
    with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
        column[:1].cast(pa.float64(), safe=False)  # Arrow words an error for every row that fails
        out[:] = column.cast(pa.float64(), safe=False).to_numpy()
        return True
    return False


def _parse(table: Table, columns: list[int], decimal: str | None, remedy: str) -> np.ndarray:
    def fault(cell: int, cause: str) -> InputError:
        return _fault(table, cell % len(table), columns[cell // len(table)], cause)

    cells = pc.ascii_lower(_cells(table, columns))
    for word, digit in (("true", "1"), ("false", "0")):
        cells = pc.if_else(pc.equal(cells, word), digit, cells)
    fits = {mark: pc.match_substring_regex(cells, pattern(mark)) for mark in decimal or THOUSANDS}
    misfits = {mark: pc.index(fit, False).as_py() for mark, fit in fits.items()}
    marks = [mark for mark, cell in misfits.items() if cell < 0]
    if not marks:
        cell = max(misfits.values())
        if any(fit[cell].as_py() for fit in fits.values()):
            raise fault(cell, "where other numbers have the other decimal mark. Use one of point and comma.")
        raise fault(cell, f"where a finite number belongs.{remedy}")
    for mark, name in ((",", "comma"), (".", "point")) if len(marks) > 1 else ():
        marked = pc.match_substring(cells, mark).to_numpy()
        if marked.any() and (mark == "," or not _is_fixed_point(table, marked)):
            cause = f"where the {name} could mark decimals or thousands. Give `decimal=','` or `decimal='.'`"
            raise fault(int(marked.argmax()), cause)
    plain = pc.replace_substring(pc.replace_substring(cells, THOUSANDS[marks[0]], ""), marks[0], ".")
    return plain.cast(pa.float64()).to_numpy().reshape(len(columns), len(table))


def _is_fixed_point(table: Table, pointed: np.ndarray) -> bool:
    """Whether a program could have written it with %.3f, which gives a column points throughout."""
    by_column = pointed.reshape(-1, len(table))
    return table.separator != ";" and bool((by_column == by_column[:, :1]).all())


def _fault(table: Table, row: int, at: int, cause: str) -> InputError:
    value = table.text(at)[row].as_py()
    return table.places.fault(
        row, f"has {repr(value[:60]) if value else 'nothing'} in column {table.title(at)}, {cause}"
    )
