"""Joining a user's edges, node table, features and splits into one graph."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from eigen_storage.errors import InputError
from eigen_storage.readers.edges import read_edges
from eigen_storage.readers.edges.listing import Edges
from eigen_storage.readers.nodes.features import Features, read_features
from eigen_storage.readers.nodes.leaks import refuse_leaks
from eigen_storage.readers.nodes.rows import Numbering, Rows, number
from eigen_storage.readers.nodes.splits import as_splits, in_natural_order, read_split_file
from eigen_storage.readers.nodes.table import Nodes, nodes_of_arrays, read_nodes
from eigen_storage.readers.opening import reading, uncompressed
from eigen_storage.readers.options import ReadOptions
from eigen_storage.readers.tables.ids import unless_counting
from eigen_storage.readers.tables.table import Places
from eigen_storage.records.adjacency import Merge, Simplified, simplify
from eigen_storage.records.graph import Graph
from eigen_storage.records.splits import stratified

log = logging.getLogger(__name__)


def read_graph(
    edges: Path | str,
    nodes: Path | str | None = None,
    features: Path | str | None = None,
    options: ReadOptions | None = None,
    splits: Path | str | Sequence[Path | str] = (),
) -> Graph:
    """The graph in a user's files, named after its edge file. Its `notes` say what was done to them.

    Each of `splits` is a file, or a pattern such as `splits/texas_*.npz`.
    """
    options, path = options or ReadOptions(), Path(edges)
    patterns = [splits] if isinstance(splits, Path | str) else splits
    split_files = [file for pattern in patterns for file in _matching(Path(pattern))]
    with reading(path):
        listed = read_edges(path, options)
        pa.default_memory_pool().release_unused()  # the file's text, before NumPy needs as much again
        rows = Rows(path, listed.spellings, Places())
        bundled = nodes_of_arrays(rows, listed.beside, options) if listed.beside and listed.complete else None
    table = given = None
    if nodes is not None:
        with reading(Path(nodes)):
            table = read_nodes(Path(nodes), options, listed.spellings, with_features=features is None)
    if features is not None:
        with reading(Path(features)):
            given = read_features(Path(features), options, listed.spellings, table.rows if table else None)
    # Users' other files take the place of what the edge file holds.
    sources = [each for each in (table, bundled) if each]
    x = given or next((each.features for each in sources if each.features), None)
    numbering = number(listed, [each.rows for each in (*sources, given) if each and each.rows])

    with reading(path):
        simple = _simplified(listed, numbering, options.merge)
    notes = _changes(simple) + _from(path, listed.notes)
    notes += tuple(note for each in sources for note in _from(each.rows.path, each.notes))
    graph = Graph(simple.adjacency, uncompressed(path).stem, unless_counting(numbering.ids), notes=notes)
    if x:
        # A table of only some nodes cannot give the order of a row for each of the nodes 0, 1, 2, …
        partial = table and graph.ids is None and len(table.rows.ids) < x.matrix.shape[0] == graph.nodes
        order = x.rows or (table.rows if table and not partial else None)
        if order:
            with reading(path):
                _check_coverage(listed, numbering, order)
        with reading(x.path):
            graph = _with_features(graph, x, numbering, order)
    graph = _with_labels(graph, sources, split_files, numbering)
    if x and x.path != path:
        with reading(x.path):
            refuse_leaks(graph, options.keep_columns)
    log.info("Read %s: %s.", graph.name, "; ".join(graph.notes))
    return graph


def _matching(pattern: Path) -> list[Path]:
    """A pattern that matches nothing stays, to be reported as missing."""
    files = [] if pattern.exists() else pattern.parent.glob(pattern.name)
    return sorted(files, key=in_natural_order) or [pattern]


def _simplified(edges: Edges, numbering: Numbering, merge: Merge | None) -> Simplified:
    node, ids = numbering.of_spellings, numbering.ids
    source, target = node[edges.source], node[edges.target]
    in_file = ids + edges.shift if edges.shift and ids.dtype != object else ids
    return simplify(len(ids), source, target, edges.weights, merge=merge, ids=in_file, place=edges.places)


def _check_coverage(edges: Edges, numbering: Numbering, rows: Rows) -> None:
    missing = ~np.isin(np.arange(len(numbering.ids)), numbering.of_rows[rows])
    if not missing.any():
        return
    cause = f"which has no features since it is not in {rows.path.name}. Add it there."
    node = numbering.of_spellings
    touching = missing[node[edges.source]] | missing[node[edges.target]]
    if edges.places is None or not touching.any():
        raise InputError(f"The graph has the node {numbering.ids[missing].tolist()[0]!r}, {cause}")
    row = int(touching.argmax())
    end = edges.source[row] if missing[node[edges.source[row]]] else edges.target[row]
    raise edges.places.fault(row, f"has an edge to the node {edges.spellings[end].as_py()!r}, {cause}")


def _with_features(graph: Graph, x: Features, numbering: Numbering, order: Rows | None) -> Graph:
    if x.matrix.shape[0] != graph.nodes:
        remedy = "Give one row for each row of `nodes`." if order else "List each row's id in `nodes`."
        raise InputError(f"The matrix has {x.matrix.shape[0]:,} rows for {graph.nodes:,} nodes. {remedy}")
    matrix = np.ascontiguousarray(x.matrix) if isinstance(x.matrix, np.ndarray) else sp.csr_array(x.matrix)
    notes = x.notes
    if order:
        matrix = matrix[rows := np.argsort(numbering.of_rows[order])]
        if not x.rows and (np.diff(rows) < 0).any():
            notes += (f"rows taken in the order of {order.path.name}, not of the ids (see `features_by`)",)
    elif graph.ids is not None:
        notes += (f"rows taken in the order of the ids, from {graph.ids[0]} to {graph.ids[-1]}",)
    return replace(graph, features=matrix, feature_names=x.names, notes=graph.notes + _from(x.path, notes))


def _with_labels(graph: Graph, sources: list[Nodes], split_files: list[Path], numbering: Numbering) -> Graph:
    found = next(((each.labels, numbering.of_rows[each.rows]) for each in sources if each.labels), None)
    if found is None:
        if split_files:
            raise InputError(f"{split_files[0]}: There are no labels to split. Give them with `nodes`.")
        return graph
    labels = np.full(graph.nodes, -1)
    labels[found[1]] = found[0].classes
    notes = _counted({"{} unlabelled node{}": int((labels < 0).sum())})
    if split_files:
        parts = []
        for file in split_files:
            with reading(file):
                parts.append(read_split_file(file, numbering.ids))
                as_splits(parts[-1], labels)
        splits = as_splits(np.concatenate(parts, axis=1), labels)
    elif holder := next((each for each in sources if each.masks is not None), None):
        assert holder.masks is not None
        masks = np.zeros((*holder.masks.shape[:2], graph.nodes), bool)
        masks[..., numbering.of_rows[holder.rows]] = holder.masks
        with reading(holder.rows.path):
            splits = as_splits(masks, labels)
    else:
        splits = stratified(labels)
        notes += (f"{len(splits)} stratified 60/20/20 splits drawn",)
    return replace(graph, labels=labels, class_names=found[0].names, splits=splits, notes=graph.notes + notes)


def _changes(simple: Simplified) -> tuple[str, ...]:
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


def _counted(counts: dict[str, int]) -> tuple[str, ...]:
    return tuple(phrase.format(f"{count:,}", "s" * (count > 1)) for phrase, count in counts.items() if count)


def _from(path: Path, notes: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(f"{path.name}: {note}" for note in notes)
