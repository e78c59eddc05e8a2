"""Node ids: labels that come back as they were given, never offsets into an array."""

import logging
import re
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from eigen_storage.readers.tables.numbers import NUMBER, THOUSANDS
from eigen_storage.readers.tables.table import SAMPLE, Table

NO_LEADING_ZEROS = r"^[+-]?(0|[1-9]\d{0,99})(\.\d*|,00?)?([eE][+-]?\d\d?)?$"
NOT_AVAILABLE = r"NA|N/A|n/a|#N/A|<NA>|NaN|nan|NULL|null|\\N"
"""How R, spreadsheets, pandas, NumPy and databases write a missing value."""
MISSING = rf"(?i:{NOT_AVAILABLE}|none|nil|missing|unknown|[-?.])"
"""What can only be a missing value, if it stands among numbers."""
TOTAL = r"(?i)(grand |sub)?(total|totals|sum|summe|gesamt):?"

log = logging.getLogger(__name__)


def read_ids(table: Table, columns: list[int], decimal: str | None) -> tuple[pa.Array, np.ndarray]:
    """The distinct ids in these columns, and each cell's place among them, column after column."""
    with ThreadPoolExecutor() as pool:
        spellings, offsets = distinct(list(pool.map(partial(_id_column, table), columns)))

    def refuse(flagged: pa.Array, cause: str) -> None:
        if pc.any(flagged).as_py():
            row, place = np.argwhere(np.asarray(flagged)[offsets].reshape(len(columns), -1).T)[0]
            value, title = table.text(columns[place])[row].as_py(), table.title(columns[place])
            raise table.places.fault(row, f"has {value!r} in column {title}, {cause}")

    if spellings.type == pa.int64():
        return spellings, offsets
    if _all_match(spellings, f"{NUMBER}|{MISSING}") and not _all_match(spellings, MISSING):
        refuse(_match(spellings, MISSING), "where the other ids are numbers. Fill it in or delete the row.")
    for mark in THOUSANDS[decimal] if decimal else THOUSANDS:
        grouped = rf"[1-9]\d{{0,2}}(?:[{mark}]\d{{3}})+"
        if _all_match(spellings, rf"\d{{1,3}}|{grouped}"):
            if decimal:
                spellings = pc.replace_substring(spellings, mark, "")
            elif not _all_match(spellings, grouped):
                cause = "which may have a mark between thousands. Give `decimal=','` or `decimal='.'`"
                refuse(_match(spellings, grouped), cause)
    return spellings, offsets


def _match(spellings: pa.Array, pattern: str) -> pa.Array:
    return pc.match_substring_regex(spellings, f"^(?:{pattern})$")


def _all_match(spellings: pa.Array, pattern: str) -> bool:
    return all(pc.all(_match(part, pattern)).as_py() for part in (spellings[:SAMPLE], spellings))


def _id_column(table: Table, at: int) -> pa.ChunkedArray:
    """The column as int64 where that loses nothing, which is several times quicker to number, or as text."""
    if (integers := _as_integers(table.columns[at])) is not None:
        return integers
    column = table.text(at)
    if (row := pc.index(column, "").as_py()) >= 0:
        raise table.places.fault(row, f"has an empty id in column {table.title(at)}.")
    last = column[-1].as_py()
    if re.fullmatch(TOTAL, last) and (row := pc.index(column, last).as_py()) == len(column) - 1:
        raise table.places.fault(
            row, f"could be a row of totals or the node {last!r}. Delete it or move it up."
        )
    return column


def distinct(columns: list[pa.ChunkedArray]) -> tuple[pa.Array, np.ndarray]:
    """The distinct values of all the columns, and each row's place among them, column after column."""
    if len({column.type for column in columns}) > 1:
        columns = [column.cast(pa.string()) for column in columns]
    values = pa.chunked_array([chunk for column in columns for chunk in column.chunks], columns[0].type)
    if values.type == pa.int64():
        low, high = pc.min_max(values).as_py().values()
        if low >= 0 and high < 2 * len(values):
            return _distinct_by_table([chunk.to_numpy() for chunk in values.chunks], high + 1)
    # Hashing mostly waits for memory, so the columns are hashed side by side and their values joined after.
    with ThreadPoolExecutor() as pool:
        own_values, own_places = zip(*pool.map(_distinct_by_hash, columns), strict=True)
    joined, places = _distinct_by_hash(pa.chunked_array(own_values))
    parts = np.split(places, np.cumsum(list(map(len, own_values)))[:-1])
    return joined, np.concatenate([part[own] for part, own in zip(parts, own_places, strict=True)])


def in_order(spellings: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """The ids in order, and each distinct spelling's place among them.

    Whole numbers without leading zeros are ordered as numbers if all ids are such, and `7.0` is then `7`.
    """
    numbers = _whole_numbers(spellings)
    if numbers is None:
        order = pc.sort_indices(spellings)
        ids, places = spellings.take(order).to_numpy(zero_copy_only=False), np.argsort(order.to_numpy())
    else:
        ids, places = np.unique(numbers, return_inverse=True)
        try:
            ids = ids.astype(np.int64)
        except OverflowError:
            ids = np.array([str(number) for number in ids], object)
    return ids, places.astype(np.int32)


def in_common_order(*columns: pa.Array) -> tuple[np.ndarray, list[np.ndarray]]:
    """The ids of all the columns in order, and each column as places among them.

    They are ordered together, since one word in any of them makes text of the numbers in all.
    """
    spellings, offsets = distinct([pa.chunked_array([column]) for column in columns])
    ids, places = in_order(spellings)
    return ids, np.split(places[offsets], np.cumsum(list(map(len, columns)))[:-1])


def shared_ids(one: pa.Array, other: pa.Array) -> np.ndarray:
    ids, places = in_common_order(one, other)
    return ids[np.intersect1d(places[0], places[1])]


def unless_counting(ids: np.ndarray) -> np.ndarray | None:
    """A graph keeps None for 0 … n-1."""
    return None if ids.dtype != object and np.array_equal(ids, np.arange(len(ids))) else ids


def _as_integers(column: pa.ChunkedArray) -> pa.ChunkedArray | None:
    if column.null_count or not (column.type == pa.string() or pa.types.is_integer(column.type)):
        return None
    chunks = []
    for chunk in column.chunks:
        try:
            chunk[:1].cast(pa.int64())  # Arrow words an error for every row that fails
            chunks.append(chunk.cast(pa.int64()))
        except pa.ArrowInvalid:
            return None
        if not chunks[-1].cast(chunk.type).equals(chunk):  # Arrow also reads 007 and 0x10
            return None
    return pa.chunked_array(chunks, pa.int64())


def _distinct_by_hash(column: pa.ChunkedArray) -> tuple[pa.Array, np.ndarray]:
    chunks = pc.dictionary_encode(column).chunks
    return chunks[-1].dictionary, np.concatenate([chunk.indices.to_numpy() for chunk in chunks])


def _distinct_by_table(chunks: list[np.ndarray], size: int) -> tuple[pa.Array, np.ndarray]:
    """Small numbers need no hashing."""
    seen = np.zeros(size, bool)
    for chunk in chunks:
        seen[chunk] = True
    place = np.cumsum(seen, dtype=np.int32) - 1
    return pa.array(np.flatnonzero(seen)), np.concatenate([place[chunk] for chunk in chunks])


def _whole_numbers(spellings: pa.Array) -> np.ndarray | None:
    if (integers := _as_integers(pa.chunked_array([spellings]))) is not None:
        return integers.to_numpy()
    if not pc.all(pc.match_substring_regex(spellings, NO_LEADING_ZEROS)).as_py():
        return None
    # Floats would merge ids above 2^53.
    exact = [Decimal(spelling.replace(",", ".")) for spelling in spellings.to_pylist()]
    whole = [int(number) for number in exact]
    return np.array(whole, object) if whole == exact else None


def warn_of_slips(values: np.ndarray, what: str) -> None:
    """Text is compared as written, so a remark among numbers, or a slip of the shift key, passes as new."""
    if values.dtype != object:
        return
    spellings = pa.array(values, pa.string())
    words = spellings.filter(pc.invert(pc.match_substring_regex(spellings, r"^-?(0|[1-9]\d*)(\.0*)?$")))
    if 0 < len(words) < len(spellings) / 2:
        log.warning(
            "Most %s are whole numbers, but %r is not, so all are read as text.", what, words[0].as_py()
        )
    folded = pc.utf8_lower(words)
    if not pc.all(pc.string_is_ascii(folded), min_count=0).as_py():
        folded = pc.utf8_normalize(folded, "NFKD")
    counts = pc.value_counts(folded)
    if (at := pc.index(pc.greater(counts.field("counts"), 1), True).as_py()) >= 0:
        one, other, *_ = words.filter(pc.equal(folded, counts.field("values")[at])).to_pylist()
        log.warning("The %s %a and %a look alike, but are kept apart as written.", what, one, other)
