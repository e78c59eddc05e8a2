"""Joining a user's edges, node table and features into one graph."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from scipy.sparse.csgraph import connected_components

from storage.adjacency import Merge, Simplified, simplify
from storage.errors import InputError
from storage.graph import Graph, Splits
from storage.readers.edges import Edges
from storage.readers.features import read_features
from storage.readers.formats import read_edges
from storage.readers.ids import distinct, in_order, unless_counting
from storage.readers.node_table import Nodes, read_nodes
from storage.readers.opening import reading, uncompressed
from storage.readers.options import ReadOptions
from storage.splits import stratified

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class _Numbering:
    ids: np.ndarray
    of_spellings: np.ndarray
    """The node that each of the edges' spellings stands for."""
    of_rows: np.ndarray
    """The node of each row of the node table."""


def read_graph(
    edges: Path | str,
    nodes: Path | str | None = None,
    features: Path | str | None = None,
    options: ReadOptions | None = None,
) -> Graph:
    """The graph in a user's files, named after its edge file. Its `notes` say what was done to them."""
    options, edges = options or ReadOptions(), Path(edges)
    table = None
    if nodes is not None:  # first, since it is the smaller file and the likelier to have a mistake
        with reading(Path(nodes)):
            table = read_nodes(Path(nodes), options, with_features=features is None)
    with reading(edges):
        listed = read_edges(edges, options)
    pa.default_memory_pool().release_unused()  # the file's text, before NumPy needs as much again
    numbering = _number(listed, table)
    notes = _from(edges, listed.notes)
    matrix = None

    if table is not None:
        with reading(table.path):
            _check_table(table, numbering, listed)
        if features is not None or table.features is not None:
            with reading(edges):
                _check_coverage(listed, numbering, table.path)
        notes, matrix = notes + _from(table.path, table.notes), table.features
    if features is not None:
        with reading(Path(features)):
            matrix, remarks = _matrix_for(Path(features), options, numbering)
        notes += _from(Path(features), remarks)
    if matrix is not None and table is not None:
        matrix = matrix[np.argsort(numbering.of_rows)]

    with reading(edges):
        simple = _simplified(listed, numbering, options.merge)
    name, ids = uncompressed(edges).stem, unless_counting(numbering.ids)
    graph = Graph(simple.adjacency, name, ids, matrix, notes=(*_changes(simple), *notes))
    if table is not None:
        graph = _with_labels(replace(graph, feature_names=table.feature_names), table, numbering.of_rows)
    log.info("Read %s: %s.", name, "; ".join(graph.notes))
    return graph


def _number(edges: Edges, table: Nodes | None) -> _Numbering:
    """Ids are ordered together, since one word in either file makes text of the numbers in both."""
    spellings, offsets = distinct([pa.chunked_array([edges.spellings]), *([table.ids] if table else [])])
    ids, places = in_order(spellings)
    return _Numbering(ids, *np.split(places[offsets], [len(edges.spellings)]))


def _check_table(table: Nodes, numbering: _Numbering, edges: Edges) -> None:
    rows = numbering.of_rows
    _, first, node = np.unique(rows, return_index=True, return_inverse=True)
    if (again := np.flatnonzero(first[node] != np.arange(len(rows)))).size:
        row = int(again[0])
        raise table.places.fault(
            row,
            f"repeats the id {table.ids[row].as_py()!r} of {table.places(first[node[row]])}. Keep one row.",
        )
    linked = np.isin(rows, numbering.of_spellings)
    if edges.places is None and not linked.all():
        row = int(linked.argmin())
        raise table.places.fault(
            row,
            f"has the id {table.ids[row].as_py()!r}, but the nodes of the matrix are its rows, "
            f"0 to {len(edges.spellings) - 1}.",
        )
    if not linked.any():
        raise InputError(
            f"None of its ids, such as {table.ids[0].as_py()!r}, is in the edges, which have ids such as "
            f"{edges.spellings[0].as_py()!r}. Write them in the same way, or choose another --id-column."
        )


def _check_coverage(edges: Edges, numbering: _Numbering, table: Path) -> None:
    missing = ~np.isin(numbering.of_spellings, numbering.of_rows)
    if not missing.any():
        return
    cause = f"which has no features since it is not in {table.name}. Add it there."
    if edges.places is None:
        raise InputError(f"The matrix has the node {missing.argmax()}, {cause}")
    row = int((missing[edges.source] | missing[edges.target]).argmax())
    end = edges.source[row] if missing[edges.source[row]] else edges.target[row]
    raise edges.places.fault(row, f"has an edge to the node {edges.spellings[end].as_py()!r}, {cause}")


def _matrix_for(path: Path, options: ReadOptions, numbering: _Numbering) -> tuple[Any, tuple[str, ...]]:
    """Its rows follow the node table's if there is one, and otherwise the order of the ids."""
    ids, has_table = numbering.ids, len(numbering.of_rows) > 0
    matrix, notes = read_features(path, options, len(ids))
    if matrix.shape[0] != len(ids):
        remedy = "Give one row for each row of --nodes." if has_table else "List each row's id in --nodes."
        raise InputError(f"The matrix has {matrix.shape[0]:,} rows for {len(ids):,} nodes. {remedy}")
    if not has_table and unless_counting(ids) is not None:
        notes += (f"rows taken in the order of the ids, from {ids[0]} to {ids[-1]}",)
    return matrix, notes


def _simplified(edges: Edges, numbering: _Numbering, merge: Merge | None) -> Simplified:
    ids, node = numbering.ids, numbering.of_spellings
    source, target = node[edges.source], node[edges.target]
    return simplify(len(ids), source, target, edges.weights, merge=merge, ids=ids, place=edges.places)


def _with_labels(graph: Graph, table: Nodes, rows: np.ndarray) -> Graph:
    if table.labels is None:
        return graph
    labels, roles = np.full((2, graph.nodes), -1)
    labels[rows] = table.labels
    notes = _counted({"{} unlabelled node{}": int((labels < 0).sum())})
    if table.roles is None:
        splits = stratified(labels)
        notes.append(f"{len(splits)} stratified 60/20/20 splits drawn")
    else:
        roles[rows] = table.roles
        splits = Splits(*(((roles == role) & (labels >= 0))[None] for role in range(3)))
    return replace(
        graph, labels=labels, class_names=table.class_names, splits=splits, notes=(*graph.notes, *notes)
    )


def _changes(simple: Simplified) -> list[str]:
    # In a symmetric matrix the strong components are the components, and need no transposed copy.
    components = connected_components(simple.adjacency, connection="strong", return_labels=False)
    return _counted(
        {
            "{} edge{} symmetrised": simple.one_way,
            "{} duplicate{} merged": simple.duplicates,
            "{} self-loop{} dropped": simple.self_loops,
            "{} component{}": components,
            "{} isolated node{}": int((np.diff(simple.adjacency.indptr) == 0).sum()),
        }
    )


def _counted(counts: dict[str, int]) -> list[str]:
    return [phrase.format(f"{count:,}", "s" * (count > 1)) for phrase, count in counts.items() if count]


def _from(path: Path, notes: tuple[str, ...]) -> list[str]:
    return [f"{path.name}: {note}" for note in notes]
