"""Files with a node's neighbours in each line: METIS, Cytoscape's SIF and NetworkX's adjacency lists."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from eigen_storage.errors import InputError
from eigen_storage.readers.edges.listing import Edges, edges_of_columns
from eigen_storage.readers.options import ReadOptions
from eigen_storage.readers.tables.lines import Block, all_lines, read_blocks
from eigen_storage.readers.tables.table import Places, Table

METIS_HEADER = r"\s*([1-9][0-9]{0,17})\s+([0-9]{1,18})(?:\s+([01]{1,3})(?:\s+([0-9]{1,6}))?)?\s*"
"""NODES EDGES, then flags for nodes' sizes, nodes' weights and edges' weights, then weights per node."""


@dataclass(frozen=True, eq=False)
class _Words:
    """Every word of a file, with its row and its position in that row."""

    text: pa.ChunkedArray
    row: np.ndarray
    position: np.ndarray
    places: Places
    """Of the rows."""

    @classmethod
    def of(cls, blocks: list[Block], separator: str = r"[ \t]+") -> Self:
        lines = pa.chunked_array([block.rows for block in blocks], pa.string())
        split = pc.split_pattern_regex(lines, separator)
        words = pc.utf8_trim_whitespace(pc.list_flatten(split))
        filled = pc.not_equal(words, "")
        row = np.repeat(np.arange(len(lines)), pc.list_value_length(split).to_numpy())[filled.to_numpy()]
        places = Places(np.concatenate([block.numbers for block in blocks]), "line")
        return cls(words.filter(filled), row, np.arange(len(row)) - np.searchsorted(row, row), places)

    def table(self, *columns: np.ndarray) -> Table:
        """Of the words at these offsets."""
        places = self.places.take(self.row[columns[0]])
        return Table([self.text.take(column) for column in columns], None, places, separator=" ")


def read_sif(path: Path, options: ReadOptions) -> Edges:
    """`NODE RELATION NODE…`, or a node alone. If there are tabs, names may hold spaces."""
    blocks = list(all_lines(path, options.encoding))
    tabs = any(pc.any(pc.match_substring(block.rows, "\t")).as_py() for block in blocks)
    if not blocks:
        raise InputError("The file has no rows, so it gives no nodes.")
    words = _Words.of(blocks, "\t" if tabs else " +")
    if (short := np.flatnonzero(np.bincount(words.row) == 2)).size:
        raise words.places.fault(short[0], "has a relation, but no node after it.")
    return _from_first_words(words, 2, options)


def read_adjacency_list(path: Path, options: ReadOptions) -> Edges:
    """`NODE NODE…`, as `networkx.write_adjlist` writes."""
    first, others = read_blocks(path, options.encoding, comment_marks="#")
    spaced = pc.any(pc.match_substring_regex(first.rows, r"\S[ \t]+\S")).as_py()
    words = _Words.of([first, *others], r"[ \t]+" if spaced else "[,;]")
    if (at := pc.index(pc.starts_with(words.text, "{"), True).as_py()) >= 0:
        raise words.places.fault(words.row[at], "has a dict among its nodes. Save it with write_edgelist.")
    return _from_first_words(words, 1, options)


def _from_first_words(words: _Words, start: int, options: ReadOptions) -> Edges:
    """Each line's node is also listed with itself, so that one without neighbours is not lost."""
    if not len(words.row):
        raise InputError("The file has no rows, so it gives no nodes.")
    if options.weight or options.bipartite:
        raise InputError("A list of neighbours has neither weights nor two kinds of id.")
    ends = np.flatnonzero((words.position == 0) | (words.position >= start))
    edges = edges_of_columns(words.table(ends - words.position[ends], ends), [0, 1], None, options)
    real = np.flatnonzero(words.position[ends])
    places = words.places.take(words.row[ends[real]])
    return replace(edges, source=edges.source[real], target=edges.target[real], places=places)


def is_metis(path: Path, options: ReadOptions) -> bool:
    """Whether its first row counts the nodes, with no more rows below than that."""
    first, others = read_blocks(path, options.encoding, comment_marks="%")
    header = re.fullmatch(METIS_HEADER, first.head(1)[0].text)
    return header is not None and sum(len(block.rows) for block in (first, *others)) <= int(header[1]) + 1


def read_metis(path: Path, options: ReadOptions) -> Edges:
    """Line i below the header lists the neighbours of node i, from 1. An empty line is an isolated node."""
    top = read_blocks(path, options.encoding, comment_marks="%")[0].head(1)[0]
    if not (header := re.fullmatch(METIS_HEADER, top.text)):
        raise top.fault("is not a METIS header such as 'NODES EDGES'.")
    nodes, declared, flags = int(header[1]), int(header[2]), (header[3] or "").zfill(3)
    skipped, step = int(flags[0]) + int(flags[1]) * int(header[4] or 1), 1 + int(flags[2])
    blocks = []
    for block in all_lines(path, options.encoding):
        below = (block.numbers > top.number) & ~np.asarray(pc.match_substring_regex(block.rows, r"^\s*%"))
        blocks.append(Block(block.numbers[below], block.rows.filter(below), []))
    words = _Words.of(blocks)
    sizes = np.bincount(words.row)
    if (odd := np.flatnonzero((sizes < skipped) | ((sizes - skipped) % step > 0))).size:
        raise words.places.fault(odd[0], f"lacks a weight that the header's format {flags} declares.")
    ends = np.flatnonzero((words.position >= skipped) & ((words.position - skipped) % step == 0))
    if len(ends) != 2 * declared:
        raise InputError(
            f"The METIS header declares {declared:,} edges, but {len(ends) / 2:,.1f} follow. Is it cut off? "
            "If it is an edge list, end its name in .txt."
        )
    listed = words.table(*(ends + offset for offset in range(step)))
    table = replace(listed, columns=[pa.chunked_array([words.row[ends] + 1]), *listed.columns])
    edges = edges_of_columns(
        table, [0, 1], 2 if step > 1 else None, replace(options, bipartite=False), [nodes]
    )
    source, target = edges.source.astype(np.int64), edges.target.astype(np.int64)
    if not np.array_equal(np.sort(source * nodes + target), np.sort(target * nodes + source)):
        raise InputError("METIS lists each edge at both its ends, and this file does not. Is a line missing?")
    return edges
