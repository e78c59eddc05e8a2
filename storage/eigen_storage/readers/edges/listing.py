"""The edges of any file as they are listed, before they are joined with the nodes."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from eigen_storage.errors import InputError
from eigen_storage.readers.arrays import Arrays
from eigen_storage.readers.options import ReadOptions
from eigen_storage.readers.tables.ids import in_order, read_ids, shared_ids
from eigen_storage.readers.tables.numbers import read_numbers
from eigen_storage.readers.tables.table import Places, Table
from eigen_storage.records.adjacency import check_size

SIDES = ("source:", "target:")
"""What sets apart the ids of a bipartite graph's two sides."""


@dataclass(frozen=True, eq=False)
class Edges:
    spellings: pa.Array
    """The distinct ids as they were written."""
    source: np.ndarray
    """(listings,) offsets into `spellings`, as is `target`."""
    target: np.ndarray
    weights: np.ndarray | None = None
    places: Places | None = None
    notes: tuple[str, ...] = ()
    complete: bool = False
    """Whether `spellings` are all the nodes that there are, in their order."""
    shift: int = 0
    """What the file's own numbers are above the ids."""
    beside: Arrays = field(default_factory=dict)
    """The file's other arrays, which may be features, labels and splits."""

    def with_sides(self, sources: pa.Array, targets: pa.Array) -> Self:
        """The bipartite graph in which `source` and `target` are offsets into ids of their own."""
        marked = [
            pc.binary_join_element_wise(side, ids.cast(pa.string()), "")
            for side, ids in zip(SIDES, (sources, targets), strict=True)
        ]
        target = self.target + len(sources)
        return replace(self, spellings=pa.concat_arrays(marked), target=target, complete=True, shift=0)


def edges_of_columns(
    table: Table, ends: list[int], weight: int | None, options: ReadOptions, nodes: Sequence[int] = ()
) -> Edges:
    """`nodes` is the count that the file declares: one, or one for each side of a bipartite graph."""
    weight = None if options.unweighted else weight
    hint = " (`weight` names a column of weights)" if weight is None and not options.unweighted else ""
    rest = (_weights(table, weight, options), table.places, table.notes_on([*ends, weight], hint))
    if options.bipartite:
        (sources, source), (targets, target) = (
            _side(table, [at], options, count) for at, count in zip(ends, [*nodes, None, None], strict=False)
        )
        if shared_ids(sources, targets).size:
            return Edges(sources, source, target, *rest).with_sides(sources, targets)
    if nodes and not options.bipartite:
        spellings, offsets = _side(table, ends, options, nodes[0])
    else:
        spellings, offsets = read_ids(table, ends, options.decimal)
    complete = bool(nodes) and not options.bipartite
    return Edges(spellings, offsets[: len(table)], offsets[len(table) :], *rest, complete=complete)


def _side(
    table: Table, columns: list[int], options: ReadOptions, count: int | None
) -> tuple[pa.Array, np.ndarray]:
    """Ids in order, and each cell's offset. A declared count means 1 … count, or from 0 if 0 occurs."""
    ids, offsets = np.empty(0, np.int64), np.empty(0, np.int32)
    if len(table):
        spellings, cells = read_ids(table, columns, options.decimal)
        ids, places = in_order(spellings)
        offsets = places[cells]
    if count is None:
        return pa.array(ids), offsets
    check_size(count, len(table))
    first = 0 if 0 in ids[:1] else 1
    if ids.dtype == object:
        raise InputError(f"The file declares {count:,} nodes, but its ids are not all whole numbers.")
    if (outside := ((ids < first) | (ids >= first + count))[offsets]).any():
        cell = int(outside.argmax())
        cause = f"has the node {ids[offsets[cell]]}, but the file declares {count:,} nodes, from {first}."
        raise table.places.fault(cell % len(table), cause)
    return pa.array(np.arange(first, first + count)), (ids - first).astype(np.int32)[offsets]


def _weights(table: Table, at: int | None, options: ReadOptions) -> np.ndarray | None:
    if at is None:
        return None
    weights = read_numbers(table, [at], options.decimal, " Correct it, or give `unweighted=True`.")[:, 0]
    if (weights < 0).any():
        row = int(np.argmax(weights < 0))
        raise table.places.fault(
            row,
            f"has the weight {weights[row]:g}. It cannot be negative: correct it, or give `unweighted=True`.",
        )
    # Their type says how far two listings of an edge may differ by rounding.
    return weights.astype(np.float32) if table.columns[at].type == pa.float32() else weights
