"""Node ids: labels that come back as they were given, never offsets into an array."""

import logging
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from storage.graph import Graph, undirected

SMALL_INTEGER = r"^(0|-?[1-9]\d{0,17})$"
NO_LEADING_ZEROS = r"^[+-]?(0|[1-9]\d{0,99})(\.\d*)?([eE][+-]?\d\d?)?$"

log = logging.getLogger(__name__)


def graph_of_ids(
    source: pa.ChunkedArray, target: pa.ChunkedArray, weights: np.ndarray | None = None
) -> Graph:
    """The graph on the ids that occur in two columns of text."""
    # Only the distinct spellings are parsed and sorted.
    encoded = pc.dictionary_encode(pa.chunked_array(source.chunks + target.chunks)).combine_chunks()
    ids, offset_of_spelling = order_ids(encoded.dictionary)
    ends = offset_of_spelling.astype(np.int32)[encoded.indices.to_numpy()]
    adjacency = undirected(len(ids), ends[: len(source)], ends[len(source) :], weights, ids)
    return Graph(adjacency, ids=None if np.array_equal(ids, np.arange(len(ids))) else ids)


def order_ids(spellings: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """The ids in order, and each distinct spelling's place among them.

    Whole numbers without leading zeros are ordered as numbers if all ids are such, and `7.0` is then `7`.
    """
    numbers = _whole_numbers(spellings)
    if numbers is None:
        _warn_of_stray_text(spellings)
        order = pc.sort_indices(spellings)
        return spellings.take(order).to_numpy(zero_copy_only=False), np.argsort(order.to_numpy())
    ids, offsets = np.unique(numbers, return_inverse=True)
    try:
        return ids.astype(np.int64), offsets
    except OverflowError:
        return np.array([str(number) for number in ids], object), offsets


def _whole_numbers(spellings: pa.Array) -> np.ndarray | None:
    if pc.all(pc.match_substring_regex(spellings, SMALL_INTEGER)).as_py():
        return spellings.cast(pa.int64()).to_numpy()
    if not pc.all(pc.match_substring_regex(spellings, NO_LEADING_ZEROS)).as_py():
        return None
    exact = [Decimal(spelling) for spelling in spellings.to_pylist()]  # floats would merge ids above 2^53
    whole = [int(number) for number in exact]
    return np.array(whole, object) if whole == exact else None


def _warn_of_stray_text(spellings: pa.Array) -> None:
    """A few words among numbers are often a second header or a remark, which would pass as nodes."""
    words = spellings.filter(pc.invert(pc.match_substring_regex(spellings, NO_LEADING_ZEROS)))
    if 0 < len(words) < len(spellings) / 2:
        log.warning("Most ids are numbers, but %r is not, so all are read as text.", words[0].as_py())
