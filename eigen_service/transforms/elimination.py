"""The order in which to factorise a symmetric matrix, and what that will cost, known before it starts.

A social graph's factors are nearly dense, and SciPy's SuperLU cannot be stopped once it has begun on them.
"""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
from numba import njit

from eigen_service.linalg.cpu import ROW_COST

BYTES_PER_ENTRY = 16
"""A value of the factor, and its row in two numberings."""
VARIABLE, ELEMENT, GONE = range(3)


@dataclass(frozen=True, eq=False)
class Elimination:
    """The structure of a Cholesky factor: sparse columns, and after them a dense *core*.

    Rows and columns are numbered by their place in `order`.
    """

    order: np.ndarray
    parents: np.ndarray
    """The elimination tree: each sparse column's first row below the diagonal, or one in the core."""
    counts: np.ndarray
    """Each sparse column's entries below the diagonal."""

    @property
    def core(self) -> int:
        return len(self.order) - len(self.counts)

    @property
    def entries(self) -> int:
        return int(self.counts.sum()) + self.core**2 // 2

    @property
    def work(self) -> float:
        """Multiplications, of which LAPACK's are about 25 times as quick as the others."""
        return float(np.square(self.counts, dtype=float).sum() / 2 + self.core**3 / 6 / 25)


def cheap_elimination(matrix: sp.csr_array, products: float, spare: float) -> Elimination | None:
    """An order, unless so many products with a panel would be quicker than its factor, or that does not fit.

    The search gives up after a small share of the time of those products.
    """
    n, degrees = matrix.shape[0], np.diff(matrix.indptr)
    budget = products * (matrix.nnz + ROW_COST * n)
    effort, most_entries = int(budget / 32), int(np.clip(spare / 2 / BYTES_PER_ENTRY, 0, budget / 64))
    # Each neighbour's elimination would scan a hub's whole row, so hubs go straight to the core.
    state = np.where(degrees > max(np.sqrt(n), 64), GONE, VARIABLE).astype(np.int8)
    starts, columns = matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32)
    order, rings = np.flatnonzero(state == VARIABLE), np.tile(np.arange(2 * n + 1, dtype=np.int32), (2, 1))
    sparse = _minimum_degree(starts, columns.copy(), state, order, rings, effort, most_entries)
    if sparse < 0:
        return None
    order, core = order[:sparse], np.delete(np.arange(n), order[:sparse])
    whole = np.append(order, core)
    parents, counts = np.full(sparse, -1), np.zeros(sparse, np.int64)
    _structure(starts, columns, whole, np.argsort(whole), parents, counts, most_entries)

    # With each subtree in one piece, the factor is the same but is made and used within the caches.
    parents[parents >= sparse] = -1
    places = _postorder(parents, np.ones(sparse + 1, np.int64), np.full(sparse + 1, sparse))
    moved = np.argsort(places)
    found = Elimination(np.append(order[moved], core), np.append(places, n)[parents[moved]], counts[moved])
    return found if found.entries <= most_entries and found.work <= 4 * budget else None


@njit(nogil=True, cache=True)
def _minimum_degree(
    starts: np.ndarray,
    links: np.ndarray,
    state: np.ndarray,
    order: np.ndarray,
    rings: np.ndarray,
    effort: int,
    most_entries: int,
) -> int:
    """Approximate minimum degree (Amestoy, Davis and Duff 1996), without supervariables.

    An eliminated node becomes an *element*: the clique of its `members`. The `links` of a variable are other
    variables and elements. They are rewritten in place, and never grow. The variables of degree d form a ring
    through the place n + d. `order` starts as the variables, and gets the pivots until the rest is nearly
    dense. Returns their number, or -1 past a limit.
    """
    n, after, before = len(state), rings[0], rings[1]
    members, firsts, ends = np.empty(most_entries + n, np.int32), np.zeros(n, np.int64), np.zeros(n, np.int64)
    sizes, marks, outside = np.zeros(n, np.int32), np.zeros(n, np.int32), np.zeros(n, np.int32)
    for i in order:
        ends[i], marks[i] = starts[i + 1], -1
        _enlist(i, n + ends[i] - starts[i], after, before)

    used, ring = 0, n
    for step in range(len(order)):
        while after[ring] == ring:
            ring += 1
        pivot = order[step] = after[ring]
        _delist(pivot, after, before)
        state[pivot], firsts[pivot] = GONE, used
        for at in range(starts[pivot], ends[pivot]):
            link = links[at]
            if state[link] == ELEMENT:
                reached, state[link] = members[firsts[link] : firsts[link] + sizes[link]], GONE
            else:
                reached = links[at : at + 1]
            for i in reached:
                if state[i] == VARIABLE and marks[i] != step:
                    marks[i], members[used] = step, i
                    used += 1
        clique = members[firsts[pivot] : used]

        for i in clique:  # how many members of each other element lie outside the new one
            effort -= ends[i] - starts[i]
            for at in range(starts[i], ends[i]):
                link = links[at]
                if state[link] == ELEMENT:
                    outside[link] = (outside[link] if marks[link] == step else sizes[link]) - 1
                    marks[link] = step
        if effort < 0 or used > most_entries:
            return -1
        if 4 * len(clique) > len(order) - step:
            return step + 1

        for i in clique:
            end, degree = starts[i], len(clique) - 1
            for at in range(starts[i], ends[i]):
                link = links[at]
                if state[link] == ELEMENT and outside[link] == 0:
                    state[link] = GONE
                elif state[link] == ELEMENT or (state[link] == VARIABLE and marks[link] != step):
                    degree += outside[link] if state[link] == ELEMENT else 1
                    links[end] = link
                    end += 1
            links[end], ends[i] = pivot, end + 1
            _delist(i, after, before)
            _enlist(i, n + min(degree, n), after, before)
            ring = min(ring, n + degree)
        state[pivot], sizes[pivot] = ELEMENT, len(clique)
    return len(order)


@njit(inline="always")
def _enlist(i: int, ring: int, after: np.ndarray, before: np.ndarray) -> None:
    after[i], before[i] = after[ring], ring
    before[after[i]] = after[ring] = i


@njit(inline="always")
def _delist(i: int, after: np.ndarray, before: np.ndarray) -> None:
    after[before[i]], before[after[i]] = after[i], before[i]


@njit(nogil=True, cache=True)
def _structure(
    starts: np.ndarray,
    columns: np.ndarray,
    order: np.ndarray,
    places: np.ndarray,
    parents: np.ndarray,
    counts: np.ndarray,
    most_entries: int,
) -> None:
    """Row k of L holds the tree's paths from the entries of row k of the matrix up to k (Liu 1990)."""
    marks = np.zeros(len(order), np.int64)
    for k in range(len(order)):
        for column in columns[starts[order[k]] : starts[order[k] + 1]]:
            j = places[column]
            while j < min(k, len(parents)) and marks[j] != k:
                if parents[j] < 0:
                    parents[j] = k
                counts[j] += 1
                most_entries -= 1
                marks[j], j = k, parents[j]
        if most_entries < 0:
            return


@njit(nogil=True, cache=True)
def _postorder(parents: np.ndarray, sizes: np.ndarray, free: np.ndarray) -> np.ndarray:
    """A place for each node, right behind its descendants. The arrays' last entry is the roots' parent."""
    places = np.zeros(len(parents), np.int64)
    for j in range(len(parents)):
        sizes[parents[j]] += sizes[j]
    for j in range(len(parents) - 1, -1, -1):
        places[j] = free[j] = free[parents[j]] - 1
        free[parents[j]] -= sizes[j]
    return places
