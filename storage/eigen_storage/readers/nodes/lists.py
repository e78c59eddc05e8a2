"""A column with a list in each cell: the values of all features, or the positions of those that are 1."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from eigen_storage.errors import InputError
from eigen_storage.readers.options import ReadOptions
from eigen_storage.readers.tables.numbers import NUMBER, pattern, read_numbers
from eigen_storage.readers.tables.table import SAMPLE, Places, Table

MOST_FEATURES = 10_000_000
BETWEEN = r"[ ,;|]+"
LIST = rf"^[\[(]? *({NUMBER}({BETWEEN}{NUMBER})*)?[ ,]*[\])]?$"
ONE_NUMBER = rf"{pattern('.')}|{pattern(',')}|^-?[1-9]\d{{0,2}}( \d{{3}})+([.,]\d+)?$|^$"
LIST_NAMES = r"(node)?(feat|feature|attr|attribute|embedding|vector)s?(\(.*)?"
MOSTLY = 0.9


def holds_lists(table: Table, at: int, decimal: str | None) -> bool:
    if pa.types.is_nested(kind := table.columns[at].type):
        return pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)
    cells = table.text(at, slice(SAMPLE))
    if not pc.any(pc.match_substring_regex(cells, r"[ ,;|\[]")).as_py():
        return False
    if not pc.all(pc.match_substring_regex(cells, LIST)).as_py():
        return False
    if pc.mean(pc.match_substring_regex(cells, ONE_NUMBER)).as_py() < MOSTLY:
        return True
    if decimal is None and re.fullmatch(LIST_NAMES, table.keys[at]):
        raise InputError(
            f"Column {table.title(at)} could hold lists, or numbers with a decimal comma. "
            "Give `decimal='.'` for lists, or `decimal=','` for numbers."
        )
    return decimal == "." and bool(re.fullmatch(LIST_NAMES, table.keys[at]))


def read_lists(table: Table, at: int, options: ReadOptions) -> np.ndarray | sp.csr_array:
    values, rows = _flattened(table, at)
    lengths = np.bincount(rows, minlength=len(table))
    if (options.feature_lists or _meaning(table, at, values, rows, lengths)) == "positions":
        if (bad := np.flatnonzero(~_are_positions(values))).size:
            cause = f"has {values[bad[0]]:g}, which is no position from 0 to {MOST_FEATURES - 1:,}."
            raise table.places.fault(rows[bad[0]], cause)
        ones = sp.coo_array(
            (np.ones(len(rows), bool), (rows, values.astype(np.int32))), _shape(table, values)
        )
        return ones.tocsr().astype(np.float32)
    usual = np.bincount(lengths).argmax()
    if (odd := np.flatnonzero(lengths != usual)).size:
        cause = f"has {lengths[odd[0]]:,} features in column {table.title(at)}, where most have {usual:,}."
        raise table.places.fault(odd[0], cause)
    return values.reshape(len(table), usual)


def _flattened(table: Table, at: int) -> tuple[np.ndarray, np.ndarray]:
    """All the lists' numbers, and the row of each."""
    lists = table.columns[at]
    if not pa.types.is_nested(lists.type):
        lists = pc.split_pattern_regex(pc.utf8_trim(table.text(at), "[]() ,"), BETWEEN)
    elif (row := pc.index(pc.is_null(lists), True).as_py()) >= 0:
        raise table.places.fault(row, f"has no list in column {table.title(at)}.")
    cells = pc.list_flatten(lists)
    rows = np.repeat(np.arange(len(table)), pc.list_value_length(lists).to_numpy())
    if cells.type == pa.string():  # an empty list splits into one empty word
        filled = pc.not_equal(cells, "").fill_null(True)
        cells, rows = cells.filter(filled), rows[filled.to_numpy()]
    if not len(rows):
        raise InputError(f"The lists in column {table.title(at)} are all empty.")
    places: Places = table.places.take(rows)
    return read_numbers(Table([cells], table.names and [table.names[at]], places), [0], ".")[:, 0], rows


def _are_positions(values: np.ndarray) -> np.ndarray:
    return (values >= 0) & (values < MOST_FEATURES) & (values == np.round(values))


def _shape(table: Table, positions: np.ndarray) -> tuple[int, int]:
    return len(table), int(positions.max()) + 1


def _meaning(table: Table, at: int, values: np.ndarray, rows: np.ndarray, lengths: np.ndarray) -> str:
    """Positions are whole numbers that seldom repeat within a list, and their lists differ in length."""
    if not _are_positions(values).all():
        return "values"
    some = slice(100 * SAMPLE)
    if len(np.unique(rows[some] * MOST_FEATURES + values[some])) < MOSTLY * len(values[some]):
        return "values"
    if np.bincount(lengths).max() < MOSTLY * len(lengths):
        return "positions"
    raise InputError(
        f"The lists in column {table.title(at)} could be the values of all features, or the positions of "
        "those that are 1. Give `feature_lists='values'` or `feature_lists='positions'`."
    )
