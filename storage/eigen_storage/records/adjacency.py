"""From edges as they were listed to the adjacency matrix of a simple, undirected graph."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Literal

import numpy as np
import scipy.sparse as sp

from eigen_storage.errors import InputError

Merge = Literal["sum", "mean", "min", "max"]
MERGES: dict[str, np.ufunc] = {"sum": np.add, "mean": np.add, "min": np.minimum, "max": np.maximum}

# An edge is sorted as one int64: 31 bits of its lower node, 31 of its higher one, and 1 for its direction.
NODE_BITS = 31
MOST_NODES = 2**NODE_BITS - 1
MOST_ISOLATED = 10_000_000
THREADED_FROM = 100_000


@dataclass(frozen=True, eq=False)
class Simplified:
    adjacency: sp.csr_array
    self_loops: int
    duplicates: int
    """Listings that repeat an earlier one in the same direction."""
    one_way: int
    """Edges that were listed in one direction only."""


def check_size(nodes: int, edges: int) -> None:
    """Refuse a node count that one stray number has blown up, before anything that long is allocated."""
    if nodes > min(MOST_NODES, 2 * edges + MOST_ISOLATED):
        raise InputError(
            f"{nodes:,} nodes for {edges:,} edges is past the limit of {MOST_NODES:,} nodes, or of "
            f"{MOST_ISOLATED:,} beyond two for each edge. Number the nodes from 0 without gaps."
        )


def simplify(
    nodes: int,
    source: np.ndarray,
    target: np.ndarray,
    weights: np.ndarray | None = None,
    *,
    merge: Merge | None = None,
    ids: np.ndarray | None = None,
    place: Callable[[int], str] | None = None,
) -> Simplified:
    """Drop self-loops, and make one edge of all the listings of a pair of nodes in either direction.

    Their weights must agree to the rounding of their type, unless `merge` combines them. A listing with the
    weight 0 is no edge. In errors, `ids` name nodes and `place` listings.
    """
    if merge not in (None, *MERGES):
        raise InputError(f"Weights cannot be merged by {merge!r}. Choose from {', '.join(MERGES)}.")

    def fault(listing: int, cause: str) -> InputError:
        ends = [source[listing], target[listing]]
        one, other = ends if ids is None else ids[ends]
        return InputError(f"The edge between nodes {one} and {other} {cause}")

    def weight(listing: int) -> str:
        return f"{values[listing]}{f' in {place(listing)}' if place else ''}"

    loops = source == target
    proper = ~loops if weights is None else ~loops & (weights != 0)
    keys = _keys(nodes, source, target)[proper]
    if weights is None:
        _sort(keys)
    else:
        values = np.asarray(weights, np.float64)
        if (bad := np.flatnonzero(proper & ~(np.isfinite(values) & (values > 0)))).size:
            raise fault(bad[0], f"has the weight {weight(bad[0])}. Weights must be finite and positive.")
        listings = _argsort(keys)
        keys, listings = keys[listings], np.flatnonzero(proper)[listings]
    listed, directed = len(keys), int(np.count_nonzero(_firsts(keys)))
    keys >>= 1
    first = _firsts(keys)
    keys = keys[first]
    if weights is None:
        adjacency = _mirrored(nodes, keys)
    else:
        merged = values[listings]
        if merge:
            merged = _merged(merged, first, merge)
        elif (unequal := _unequal(merged, first, weights.dtype)).size:
            one, other = sorted(listings[unequal[0] :][:2])
            raise fault(
                one,
                f"has the weights {weight(one)} and {weight(other)}. "
                "Give it one weight, or choose how to merge them: `merge='sum'`, mean, min or max.",
            )
        else:
            merged = _merged(merged, first, "max")
        upper = _matrix(nodes, keys, merged)
        del keys, listings
        adjacency = upper + upper.T
    return Simplified(adjacency, int(np.count_nonzero(loops)), listed - directed, adjacency.nnz - directed)


def _keys(nodes: int, source: np.ndarray, target: np.ndarray) -> np.ndarray:
    check_size(nodes, len(source))
    keys, high = np.minimum(source, target).astype(np.int64), np.maximum(source, target)
    if len(keys) and (keys.min() < 0 or high.max() >= nodes):
        stray = keys.min() if keys.min() < 0 else high.max()
        raise InputError(f"An edge ends at node {stray}, but the nodes are 0 to {nodes - 1}.")
    keys <<= NODE_BITS
    np.add(keys, high, out=keys, dtype=np.int64, casting="unsafe")
    keys <<= 1
    keys |= source > target
    return keys


def _sort(keys: np.ndarray) -> None:
    """NumPy sorts on one core, but its stable sort merges sorted runs in one pass."""
    if len(keys) < THREADED_FROM:
        return keys.sort()
    with ThreadPoolExecutor() as pool:
        list(pool.map(np.ndarray.sort, np.array_split(keys, 2)))
    return keys.sort(kind="stable")


def _argsort(keys: np.ndarray) -> np.ndarray:
    if len(keys) < THREADED_FROM:
        return keys.argsort()
    with ThreadPoolExecutor() as pool:
        front, back = pool.map(np.argsort, np.array_split(keys, 2))
    order = np.concatenate([front, back + len(front)])
    return order[keys[order].argsort(kind="stable")]


def _firsts(keys: np.ndarray) -> np.ndarray:
    """Where each run of equal keys starts."""
    first = np.ones(len(keys), bool)
    np.not_equal(keys[1:], keys[:-1], out=first[1:])
    return first


def _unequal(weights: np.ndarray, first: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """The listings that differ from the next one of the same edge, in the leading two thirds of their digits.

    A kernel's two triangles differ by more than the last bit, since it magnifies the rounding of a distance.
    """
    differ = np.flatnonzero((weights[1:] != weights[:-1]) & ~first[1:])
    if dtype.kind != "f":
        return differ
    one, other, limits = weights[differ], weights[differ + 1], np.finfo(dtype)
    return differ[np.abs(one - other) > float(limits.eps) ** (2 / 3) * np.maximum(one, other) + limits.tiny]


def _merged(weights: np.ndarray, first: np.ndarray, merge: Merge) -> np.ndarray:
    starts = np.flatnonzero(first)
    sizes = np.diff(starts, append=len(weights))
    if MERGES[merge] is np.add:
        # A sum of three or more depends on their order, and the fingerprint must not.
        many = np.repeat(sizes > 2, sizes)
        terms = weights[many]
        weights[many] = terms[np.lexsort((terms, np.cumsum(first[many])))]
    with np.errstate(over="ignore"):
        merged = MERGES[merge].reduceat(weights, starts)
    if np.isinf(merged).any():
        raise InputError("The weights of a repeated edge are too large to add. Scale them down.")
    return merged / sizes if merge == "mean" else merged


def _mirrored(nodes: int, pairs: np.ndarray) -> sp.csr_array:
    """Quicker than SciPy's transpose and sum, on tiny graphs most of all."""
    both = np.tile(pairs, 2)
    mirror = both[len(pairs) :]
    mirror &= MOST_NODES
    mirror <<= NODE_BITS
    mirror |= pairs >> NODE_BITS
    _sort(mirror)
    both.sort(kind="stable")
    return _matrix(nodes, both, np.ones(len(both)))


def _matrix(nodes: int, pairs: np.ndarray, weights: np.ndarray) -> sp.csr_array:
    """`pairs` are the sorted row << NODE_BITS | column."""
    index = np.int32 if len(pairs) <= MOST_NODES else np.int64
    indptr = np.searchsorted(pairs, np.arange(nodes + 1, dtype=np.int64) << NODE_BITS).astype(index)
    indices: np.ndarray = pairs.astype(index)
    indices &= MOST_NODES
    return sp.csr_array((weights, indices, indptr), shape=(nodes, nodes))
