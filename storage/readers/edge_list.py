"""Plain edge lists: two columns of ids and perhaps one of weights, with or without a header."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from storage.errors import InputError
from storage.graph import Graph
from storage.readers.ids import graph_of_ids
from storage.readers.text import NUMBER, Text

END_NAMES = (
    ("source", "target"),
    ("src", "dst"),
    ("from", "to"),
    ("node1", "node2"),
    ("id1", "id2"),
    ("fromnodeid", "tonodeid"),
)


@dataclass(frozen=True)
class Layout:
    """Which column is which."""

    source: int = 0
    target: int = 1
    weight: int | None = None


def read_edge_list(path: Path) -> Graph:
    text = Text.read(path)
    if text.comments and text.comments[0].lower().startswith("%%matrixmarket"):
        raise InputError("Matrix Market files are not read. Save the matrix with scipy.sparse.save_npz.")
    columns = text.columns()
    if len(columns) < 2:
        raise text.fault(
            0, "has one field. An edge is two ids with a comma, semicolon, tab or space between."
        )
    skipped = int(_has_header(text, columns))
    layout = _layout(text, text.split(text.first_row) if skipped else _commented_header(text, len(columns)))
    if len(columns[0]) == skipped:
        raise InputError("The file has a header but no edges, so the graph has no nodes.")
    source, target = (id_column(text, columns[at], skipped) for at in (layout.source, layout.target))
    weights = None if layout.weight is None else _weights(text, columns[layout.weight], skipped)
    graph = graph_of_ids(source, target, weights)
    if graph.ids is not None and graph.ids.dtype == object:
        _check_comments(text, len(columns))
    return graph


def id_column(text: Text, column: pa.ChunkedArray, skipped: int = 0) -> pa.ChunkedArray:
    if (row := pc.index(column[skipped:], "").as_py()) >= 0:
        raise text.fault(skipped + row, "has an empty id.")
    return column[skipped:]


def _has_header(text: Text, columns: list[pa.ChunkedArray]) -> bool:
    first = text.split(text.first_row)
    if _is_known_header(first):
        return True
    ends = first[:2]
    if any(map(_is_number, ends)) or any(
        pc.index(column[1:], end).as_py() >= 0 for column in columns[:2] for end in ends
    ):
        return False
    if len(columns[0]) > 1 and all(_is_number(column[1].as_py()) for column in columns[:2]):
        return True
    raise text.fault(0, "could be a header or an edge. Start the file with the header source, target.")


def _commented_header(text: Text, width: int) -> list[str]:
    """NumPy and SNAP write the header as a comment."""
    candidates = (text.split(comment.lstrip("#% ")) for comment in text.comments)
    return next(
        (names for names in candidates if len(names) == width and _is_known_header(names)), [""] * width
    )


def _is_known_header(names: list[str]) -> bool:
    keys = list(map(_key, names))
    return "weight" in keys[2:] or any(set(pair) <= set(keys) for pair in END_NAMES)


def _layout(text: Text, names: list[str]) -> Layout:
    keys = list(map(_key, names))
    ends = next(([keys.index(key) for key in pair] for pair in END_NAMES if set(pair) <= set(keys)), [0, 1])
    weight = None
    for at, key in enumerate(keys):
        if at in ends:
            continue
        if key != "weight" or weight is not None:
            name = f" ({names[at]!r})" if names[at] else ""
            raise text.fault(
                0,
                f"has a column {at + 1}{name} that is not known to be the weight, and may be a timestamp. "
                "Remove it, or name the columns source, target and weight in a header.",
            )
        weight = at
    return Layout(ends[0], ends[1], weight)


def _weights(text: Text, column: pa.ChunkedArray, skipped: int) -> np.ndarray:
    column = column[skipped:]
    numbers = pc.if_else(pc.match_substring_regex(column, f"^{NUMBER}$"), column, "nan")
    weights = numbers.cast(pa.float64()).to_numpy()
    if not (valid := np.isfinite(weights) & (weights > 0)).all():
        raise text.fault(skipped + int(valid.argmin()), "has a weight that is not a finite, positive number.")
    return weights


def _check_comments(text: Text, width: int) -> None:
    """Where ids are text, one may start with the comment mark, as a hashtag does."""
    for comment in text.comments:
        fields = text.split(comment)
        if re.match(r"[#%]\w", comment) and len(fields) == width and not _is_known_header(fields):
            raise InputError(
                f"{comment[:60]!r} could be a comment or an edge. "
                f"Put a space after {comment[0]}, or quote the id."
            )


def _key(name: str) -> str:
    return re.sub(r"[-_ #%]", "", name.lower())


def _is_number(field: str) -> bool:
    return re.fullmatch(NUMBER, field) is not None
