"""Which node each row of a table is about."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from eigen_storage.errors import InputError
from eigen_storage.readers.edges.listing import Edges
from eigen_storage.readers.opening import reading
from eigen_storage.readers.tables.ids import in_common_order, read_ids, warn_of_slips
from eigen_storage.readers.tables.numbers import is_number
from eigen_storage.readers.tables.table import FEW_ROWS, Places, Table


@dataclass(frozen=True, eq=False)
class Rows:
    """The ids of a file's rows."""

    path: Path
    ids: pa.Array
    places: Places


@dataclass(frozen=True, eq=False)
class Numbering:
    ids: np.ndarray
    of_spellings: np.ndarray
    """The node that each of the edges' spellings stands for."""
    of_rows: dict[Rows, np.ndarray]


def rows_of(path: Path, table: Table, at: int, decimal: str | None) -> Rows:
    spellings, offsets = read_ids(table, [at], decimal)
    return Rows(path, spellings.take(offsets), table.places)


def holds_ids(table: Table, at: int, ids: pa.Array) -> bool:
    """Whether the column has all of these ids, and none twice."""
    sample = table.sample(at)
    if not sample or table.repeats(at) or _are_fractions(sample):
        return False
    _, (wanted, held) = in_common_order(ids, table.text(at).combine_chunks())
    return len(np.unique(held)) == len(held) and bool(np.isin(wanted, held).all())


def counts_rows(table: Table, at: int) -> bool:
    """Whether the column is 0, 1, 2, … as pandas numbers rows, or 1, 2, 3, … as R does."""
    counts = (pa.chunked_array([np.arange(len(table)) + first]).cast(pa.string()) for first in (0, 1))
    return any(map(table.text(at).equals, counts))


def looks_like_ids(table: Table, at: int) -> bool:
    """Whether its whole numbers do not repeat, and are either named like ids or leave no gap."""
    if not table.sample(at) or table.repeats(at):
        return False
    ids, _ = in_common_order(table.text(at).combine_chunks())
    if ids.dtype == object or len(ids) < max(len(table), FEW_ROWS):
        return False
    return table.keys[at].endswith("id") or int(ids[-1]) - int(ids[0]) == len(ids) - 1


def _are_fractions(cells: list[str]) -> bool:
    return all(map(is_number, cells)) and not all(
        float(cell.replace(",", ".")).is_integer() for cell in cells
    )


def number(edges: Edges, tables: list[Rows]) -> Numbering:
    """An id that is in a table and in no edge is an isolated node, unless it looks like a mistake."""
    ids, (of_spellings, *of_rows) = in_common_order(edges.spellings, *(rows.ids for rows in tables))
    for rows, nodes in zip(tables, of_rows, strict=True):
        with reading(rows.path):
            _check_repeats(rows, nodes)
            if not np.isin(nodes, of_spellings).all():
                _check_strays(rows, nodes, edges, of_spellings, ids)
    if edges.complete:
        node = np.argsort(of_spellings)
        ids, of_spellings, of_rows = ids[of_spellings], node[of_spellings], [node[each] for each in of_rows]
    else:
        warn_of_slips(ids, "ids")
    return Numbering(ids, of_spellings, dict(zip(tables, of_rows, strict=True)))


def _check_repeats(rows: Rows, nodes: np.ndarray) -> None:
    _, first, node = np.unique(nodes, return_index=True, return_inverse=True)
    if (again := np.flatnonzero(first[node] != np.arange(len(nodes)))).size:
        row = int(again[0])
        earlier = rows.places(first[node[row]])
        raise rows.places.fault(row, f"repeats the id {rows.ids[row].as_py()!r} of {earlier}. Keep one row.")


def _check_strays(rows: Rows, nodes: np.ndarray, edges: Edges, linked: np.ndarray, ids: np.ndarray) -> None:
    strays, unlisted = np.flatnonzero(~np.isin(nodes, linked)), np.setdiff1d(linked, nodes)
    if ids.dtype != object and unlisted.size and _are_off_by_one(ids[nodes], ids[linked]):
        spans = [f"{each.min()} to {each.max()}" for each in (ids[nodes], ids[linked])]
        raise InputError(
            f"Its ids ({spans[0]}) are off by one from those of the edges ({spans[1]}). Number both files in "
            "the same way. If they are right, give every node a row."
        )
    if edges.complete:
        first, last = ids[linked[[0, -1]]]
        row = int(strays[0])
        raise rows.places.fault(
            row,
            f"has the id {rows.ids[row].as_py()!r}, but the nodes of the edge file are {first} to {last}.",
        )
    if len(strays) == len(nodes):
        raise InputError(
            f"None of its ids, such as {rows.ids[0].as_py()!r}, is in the edges, which have ids such as "
            f"{edges.spellings[0].as_py()!r}. Write them in the same way, or choose another `id_column`."
        )
    if ids.dtype == object:
        twins = pc.index_in(_loosely(ids[nodes[strays]]), _loosely(ids[unlisted])).fill_null(-1).to_numpy()
        if (twins >= 0).any():
            at = int(np.argmax(twins >= 0))
            raise rows.places.fault(
                int(strays[at]),
                f"has the id {ids[nodes[strays[at]]]!a}, and the edges have {ids[unlisted[twins[at]]]!a}. "
                "Write it in the same way or, if they are two nodes, give each a row.",
            )
    mostly = 2 * len(strays) > len(nodes) and 2 * len(unlisted) > len(linked)
    if len(strays) >= FEW_ROWS and (mostly or len(strays) == len(unlisted)):
        raise InputError(
            f"{len(strays):,} of its ids are in no edge, and {len(unlisted):,} of the edges' have no row. "
            "Number both files in the same way, or choose another `id_column`. If they are right, give every "
            "node a row."
        )


def _are_off_by_one(listed: np.ndarray, linked: np.ndarray) -> bool:
    """Whether just one file has the id 0, and a shift by one would put the ids of one among the other's."""
    shift = 1 if listed.min() == 0 else -1
    return bool(
        (listed.min() == 0) != (linked.min() == 0)
        and (np.isin(listed + shift, linked).all() or np.isin(linked, listed + shift).all())
    )


def _loosely(ids: np.ndarray) -> pa.Array:
    """Without what spreadsheets and typists vary: letter case, leading zeros, and marks between thousands."""
    folded = pc.utf8_normalize(pc.utf8_lower(pa.array(ids, pa.string())), "NFKD")
    return pc.utf8_ltrim(pc.replace_substring_regex(folded, r"[., ]0?$|[., ]", ""), "0")
