"""Matrix Market files, also as Network Repository has them: without a banner, or with the size as a comment.

Arrow parses the rows. SciPy's reader ends the process on some faults, and reads 1.5D+02 as 1.5.
"""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow.compute as pc
import scipy.sparse as sp

from eigen_storage.errors import InputError
from eigen_storage.readers.arrays.matrices import Matrix
from eigen_storage.readers.tables.delimited import parse
from eigen_storage.readers.tables.layout import Layout, split
from eigen_storage.readers.tables.lines import Block, read_blocks
from eigen_storage.readers.tables.numbers import read_numbers
from eigen_storage.readers.tables.table import Table
from eigen_storage.records.adjacency import MOST_NODES

BANNER = r"%+\s*matrixmarket\s+matrix\s+(\w+)\s+(\w+)\s+([\w-]+).*"
SIGNS = {"general": 0, "symmetric": 1, "hermitian": 1, "skew-symmetric": -1}
"""The factor with which the stored triangle is mirrored."""
NOT_WHOLE = "This is not a whole Matrix Market file"


def read_matrix_market(path: Path) -> Matrix:
    first, others = read_blocks(path, "latin-1")  # comments come in any encoding
    comments = [line.text.strip().lower() for line in first.comments if line.number < first.numbers[0]]
    banner = re.fullmatch(BANNER, comments[0]) if comments else None
    form, field, symmetry = banner.groups() if banner else ("coordinate", "", "general")
    if field == "complex" or form not in ("coordinate", "array") or symmetry not in SIGNS:
        raise InputError(f"A {form} {field} {symmetry} matrix is not read. Save a real one.")
    blocks, dense = [first, *others], form == "array"
    shape, table = _size_and_rows(blocks, comments, dense, SIGNS[symmetry])
    if SIGNS[symmetry] and shape[0] != shape[1]:
        raise InputError(f"{NOT_WHOLE}: a {symmetry} matrix is square, and this is {shape}.")
    if dense:
        return _dense(table, shape, SIGNS[symmetry])
    return _mirrored(_sparse(table, shape, field), SIGNS[symmetry])


def _size_and_rows(
    blocks: list[Block], comments: list[str], dense: bool, sign: int
) -> tuple[tuple[int, int], Table]:
    """The size is the first row or the last comment, whichever counts the rows below it."""
    rows, top, fault = sum(len(block.rows) for block in blocks), blocks[0].head(1)[0], "it has no size line"
    for text, skipped in ((top.text, 1), *((comment.lstrip("%"), 0) for comment in comments[-1:])):
        if not re.fullmatch(r"\s+".join([r"[0-9]{1,18}"] * (2 if dense else 3)), text.strip()):
            continue
        height, width, *count = map(int, text.split())
        declared = count[0] if count else height * (height + sign) // 2 if sign else height * width
        if declared != rows - skipped:
            fault = f"it declares {declared:,} entries, but {rows - skipped:,} follow"
        elif max(height, width) > MOST_NODES:
            fault = f"its size is past the limit of {MOST_NODES:,}"
        else:
            fields = len(split(blocks[0].head(2)[-1], " "))
            return (height, width), parse([blocks[0].without(skipped), *blocks[1:]], Layout(" ", fields))[0]
    raise InputError(f"{NOT_WHOLE}: {fault}.")


def _values(table: Table, at: int) -> np.ndarray:
    """Fortran writes D for the exponent."""
    column = pc.replace_substring(pc.ascii_upper(table.columns[at]), "D", "E")
    return read_numbers(replace(table, columns=[*table.columns[:at], column]), [at], ".")[:, 0]


def _dense(table: Table, shape: tuple[int, int], sign: int) -> np.ndarray:
    if len(table) and len(table.columns) != 1:
        raise table.places.fault(0, "is not one number.")
    if not sign:
        return _values(table, 0).reshape(shape, order="F")
    upper = np.zeros(shape)
    upper[np.triu_indices(shape[0], sign < 0)] = _values(table, 0)
    return upper.T + sign * np.triu(upper, 1)


def _sparse(table: Table, shape: tuple[int, int], field: str) -> sp.coo_array:
    if not len(table):
        return sp.coo_array(shape)
    if len(table.columns) not in (2, 3):
        raise table.places.fault(0, "is not a row, a column and perhaps a value.")
    ends = read_numbers(table, [0, 1], ".")
    if (outside := ((ends < 1) | (ends > shape) | (ends != np.round(ends))).any(axis=1)).any():
        cause = f"is no entry of a {shape[0]:,} × {shape[1]:,} matrix that is numbered from 1."
        raise table.places.fault(int(outside.argmax()), cause)
    pattern = len(table.columns) == 2 or field == "pattern"
    values = np.ones(len(table), bool) if pattern else _values(table, 2)
    return sp.coo_array((values, tuple(ends.T.astype(np.int32) - 1)), shape)


def _mirrored(matrix: sp.coo_array, sign: int) -> sp.coo_array:
    """Some files that call themselves symmetric list both triangles, and those entries are not doubled."""
    if not sign:
        return matrix
    row, column = (each.astype(np.int64) for each in matrix.coords)
    lone = ~np.isin(column * matrix.shape[0] + row, row * matrix.shape[0] + column)
    values = np.concatenate([matrix.data, matrix.data[lone] if sign > 0 else -1.0 * matrix.data[lone]])
    return sp.coo_array((values, (np.r_[row, column[lone]], np.r_[column, row[lone]])), matrix.shape)
