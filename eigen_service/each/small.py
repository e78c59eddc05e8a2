"""Small graphs from their matrices to their measured ends, in one kernel that leaves Python's lock free.

A graph goes to `slicing` where that is the quicker way, and to LAPACK if not, or if its pairs fail a check.
Vectors are rows here, and the pairs of both ends lie together, by descending value.

Numba's disk cache does not notice edits to `slicing`: delete this folder's `__pycache__` after one.
"""

from typing import NamedTuple

import numpy as np
from numba import njit
from numba.extending import register_jitable

from eigen_service.each.packed import DENSE, FAILED, SLICING, Packed
from eigen_service.solvers.slicing import FillPattern, approximate, counts_above, kernel, leaf, pattern_of
from eigen_storage.cache.serving import ROUNDING
from eigen_storage.records.spectrum import SMALLEST_BOUND, residual_bound
from eigen_storage.store.chunks import SMALLEST_NARROW_BOUND
from eigen_storage.system.simd import ROW

register_jitable(residual_bound)

SLICED_RESIDUAL = 2e-8
"""Whatever the bound, sliced pairs are more exact than float32 can show."""


class Blocks(NamedTuple):
    """A block diagonal Ã by sparse rows, and what else its graphs are solved from."""

    indptr: np.ndarray
    indices: np.ndarray
    data: np.ndarray
    starts: np.ndarray
    """Each graph's first row, followed by the number of rows."""
    volumes: np.ndarray
    """The squares of the entries of each component's leading vector, up to a factor. 0 where it has none."""
    tols: np.ndarray
    reference: np.ndarray
    """For the signs."""
    noise: np.ndarray
    """(rows, 16) random numbers to start from."""


@njit(nogil=True, cache=True, error_model="numpy")
def solve(blocks: Blocks, chosen: np.ndarray, out: Packed) -> None:
    """Fill in these graphs' parts of `out`, where `wide` is laid out like `narrow`."""
    for graph in chosen:
        first, last = blocks.starts[graph], blocks.starts[graph + 1]
        n, indptr = last - first, blocks.indptr[first : last + 1]
        # Each end needs the first value past its cut too.
        high = min(out.sizes[graph, 0] + 1, n) if out.asked[0] else 0
        low = min(out.sizes[graph, 1] + 1, n - high) if out.asked[1] else 0
        ranks, vectors = np.empty(high + low, np.int64), np.empty((high + low, n))
        for j in range(len(ranks)):
            ranks[j] = j if j < high else n - len(ranks) + j
        leading, components, units = _leading(indptr, blocks.indices, first, blocks.volumes[first:last])

        out.solvers[graph] = FAILED
        values, product = np.empty(n), np.empty(n)
        for solver in (SLICING, DENSE):
            if solver == SLICING:
                pattern = pattern_of(indptr, blocks.indices, blocks.data, first, _most_updates(n, len(ranks)))
                if not len(pattern.order):
                    continue
                known = min(units, high)
                approximate(pattern, ranks[known:], blocks.noise, vectors[known:])
            else:
                _dense(blocks, graph, leading, components, ranks, values, vectors)
            for j in range(len(ranks)):
                if ranks[j] < units:
                    values[ranks[j]] = 1
                    for i in range(n):
                        vectors[j, i] = leading[i] if components[i] == ranks[j] else 0
            if solver == SLICING:
                residual = _refine(blocks, graph, ranks, units, values, vectors, product)
                _set_bounds(values, len(ranks) == n, blocks.tols[graph], graph, out)
                if not _is_complete(pattern, ranks, values, residual, graph, out):
                    continue
            else:
                _set_bounds(values, len(values) == n, blocks.tols[graph], graph, out)
            if _finish(blocks, graph, values, vectors, product, out):
                out.solvers[graph] = solver
                break


@leaf
def _most_updates(n: int, pairs: int) -> int:
    """The size of a factorisation from which LAPACK is quicker. It always is for much of a large spectrum."""
    if pairs > max(3 * ROW, n // 3):
        return 0
    return max(3 * n * n // (2 * -(-pairs // ROW)) - 3 * n, 0)


@kernel
def _leading(
    indptr: np.ndarray, indices: np.ndarray, first: int, volumes: np.ndarray
) -> tuple[np.ndarray, np.ndarray, int]:
    """The vectors for the value 1, laid over each other; the rank of each node's; and their number.

    The largest component comes first. A node that has no such vector gets the rank -1.
    """
    n, count = len(volumes), 0
    leading, labels = np.zeros(n), np.zeros(n, np.int64)
    queue, sizes, ranks = np.empty(n, np.int64), np.zeros(n + 1, np.int64), np.zeros(n + 1, np.int64)
    for root in range(n - 1, -1, -1):
        if labels[root] or not volumes[root]:
            continue
        count += 1
        labels[root], queue[0], size, done, largest, total = count, root, 1, 0, 0.0, 0.0
        while done < size:
            largest = max(largest, volumes[queue[done]])
            for e in range(indptr[queue[done]], indptr[queue[done] + 1]):
                if not labels[indices[e] - first]:
                    labels[indices[e] - first], queue[size] = count, indices[e] - first
                    size += 1
            done += 1
        for at in range(size):
            total += volumes[queue[at]] / largest
        for at in range(size):
            leading[queue[at]] = np.sqrt(volumes[queue[at]] / largest / total)
        sizes[count] = size
    ranks[0] = -1
    for one in range(1, count + 1):
        for other in range(1, one):
            ranks[other if sizes[other] < sizes[one] else one] += 1
    for i in range(n):
        labels[i] = ranks[labels[i]]
    return leading, labels, count


@kernel
def _dense(
    blocks: Blocks,
    graph: int,
    leading: np.ndarray,
    components: np.ndarray,
    ranks: np.ndarray,
    values: np.ndarray,
    vectors: np.ndarray,
) -> None:
    """All values, and the vectors of these ranks. Leading pairs are lifted clear of any that round to 1."""
    first, n = blocks.starts[graph], len(values)
    matrix = np.empty((n, n))
    for i in range(n):
        for j in range(n):
            matrix[i, j] = leading[i] * leading[j] if components[i] == components[j] else 0
        for e in range(blocks.indptr[first + i], blocks.indptr[first + i + 1]):
            matrix[i, blocks.indices[e] - first] += blocks.data[e]
    ascending, columns = np.linalg.eigh(matrix)
    for i in range(n):
        values[i] = min(max(ascending[n - 1 - i], -1.0), 1.0)
    for j in range(len(ranks)):
        for i in range(n):
            vectors[j, i] = columns[i, n - 1 - ranks[j]]


@leaf
def _refine(
    blocks: Blocks,
    graph: int,
    ranks: np.ndarray,
    units: int,
    values: np.ndarray,
    vectors: np.ndarray,
    product: np.ndarray,
) -> float:
    """Make the vectors orthonormal, and sort them by their Rayleigh quotients, which go to their ranks in
    `values`. Returns the Frobenius norm of the residuals: so close to each lies an eigenvalue of its own."""
    (m, n), squares = vectors.shape, 0.0
    for j in range(m):
        if ranks[j] < units:
            continue
        before = _dot(vectors, j, j)
        for _ in range(3):
            for other in range(j):
                overlap = _dot(vectors, j, other)
                if overlap * overlap > 1e-26 * before:
                    for i in range(n):
                        vectors[j, i] -= overlap * vectors[other, i]
            before, lost = _dot(vectors, j, j), before
            if before > 1e-4 * lost:
                break
        scale = 1 / np.sqrt(before)
        for i in range(n):
            vectors[j, i] *= scale
        value = min(max(_multiply(blocks, graph, vectors, j, product), -1.0), 1.0)
        squares += _residual(product, value, vectors, j) ** 2
        values[ranks[j]] = value
    for j in range(1, m):
        while j and values[ranks[j]] > values[ranks[j - 1]]:
            values[ranks[j]], values[ranks[j - 1]] = values[ranks[j - 1]], values[ranks[j]]
            for i in range(n):
                vectors[j, i], vectors[j - 1, i] = vectors[j - 1, i], vectors[j, i]
            j -= 1
    return np.sqrt(squares)


@leaf
def _set_bounds(values: np.ndarray, whole: bool, tol: float, graph: int, out: Packed) -> None:
    """As `Goal.bound`. An end gets 0 if that hangs on values past the first behind its cut, and these are
    not known."""
    n = len(values)
    for end in range(2):
        if out.asked[end]:
            ranked, size = values[:: 1 - 2 * end], out.sizes[graph, end]
            width = np.inf if whole else 0.0
            for past in range(size, n if whole else size + 1):
                if abs(ranked[past] - ranked[0]) > SMALLEST_BOUND:
                    width = abs(ranked[past] - ranked[0])
                    break
            out.bounds[graph, end] = residual_bound(tol, width, 1.0) if width else 0


@kernel
def _is_complete(
    pattern: FillPattern, ranks: np.ndarray, values: np.ndarray, residual: float, graph: int, out: Packed
) -> bool:
    """Whether the sliced pairs account for every eigenvalue that lies more than its bound beyond a cut.

    Each end is counted at eight shifts within that bound, and one count that rounding cannot have spoilt
    is a proof.
    """
    n, half = len(values), ROW // 2
    if not residual <= SLICED_RESIDUAL:
        return False
    if len(ranks) == n:
        return True
    shifts, steps = np.zeros(ROW), np.zeros(ROW)
    for lane in range(ROW):
        end = lane // half
        if out.asked[end]:
            steps[lane] = out.bounds[graph, end] * (lane % half + 1) / (half + 1)
            shifts[lane] = values[:: 1 - 2 * end][out.sizes[graph, end]] + (1 - 2 * end) * steps[lane]
    counts, errors = counts_above(pattern, shifts)
    for end in range(2):
        proved = not out.asked[end]
        for lane in range(end * half, (end + 1) * half):
            beyond, found = n - counts[lane] if end else counts[lane], 0
            for rank in ranks:
                found += (1 - 2 * end) * (values[rank] - shifts[lane]) > residual + errors[lane]
            proved |= beyond <= found and steps[lane] + errors[lane] < out.bounds[graph, end]
        if not proved:
            return False
    return True


@leaf
def _finish(
    blocks: Blocks, graph: int, values: np.ndarray, vectors: np.ndarray, product: np.ndarray, out: Packed
) -> bool:
    """Sign and round the ends' vectors, and measure and write them. False if they fail the certificate."""
    (m, n), passed, error = vectors.shape, True, 0.0
    for end in range(2):
        if not out.asked[end]:
            continue
        size, bound, ranked = out.sizes[graph, end], out.bounds[graph, end], values[:: 1 - 2 * end]
        pair, entry = out.pair_starts[2 * graph + end], out.entry_starts[2 * graph + end]
        out.next_values[graph, end] = ranked[size] if size < n else np.nan
        out.is_wide[graph, end] = wide = bound < SMALLEST_NARROW_BOUND
        for column in range(size):
            j = m - 1 - column if end else column
            leaning = 0.0
            for i in range(n):
                leaning += blocks.reference[i] * vectors[j, i]
            for i in range(n):
                item = -vectors[j, i] if leaning < 0 else vectors[j, i]
                vectors[j, i] = item if wide else np.float32(item)
                out.narrow[entry + i * size + column] = item
                if wide:
                    out.wide[entry + i * size + column] = item
            _multiply(blocks, graph, vectors, j, product)
            out.values[pair + column] = ranked[column]
            out.residuals[pair + column] = _residual(product, ranked[column], vectors, j)
            passed &= out.residuals[pair + column] <= bound
            for other in range(m):
                if (other >= j or other < out.sizes[graph, 0]) if end else other <= j:  # those done so far
                    error = max(error, abs(_dot(vectors, j, other) - (other == j)))
    out.orthogonality[graph] = error
    return passed and error <= 2 * ROUNDING


@leaf
def _dot(vectors: np.ndarray, one: int, other: int) -> float:
    total = 0.0
    for i in range(vectors.shape[1]):
        total += vectors[one, i] * vectors[other, i]
    return total


@leaf
def _multiply(blocks: Blocks, graph: int, vectors: np.ndarray, j: int, product: np.ndarray) -> float:
    """product = Ãu for row j. Returns uᵀÃu."""
    first, quotient = blocks.starts[graph], 0.0
    for i in range(len(product)):
        total, e = 0.0, blocks.indptr[first + i]
        while e < blocks.indptr[first + i + 1]:
            total += blocks.data[np.uint64(e)] * vectors[j, np.uint64(blocks.indices[np.uint64(e)] - first)]
            e += 1
        product[i] = total
        quotient += total * vectors[j, i]
    return quotient


@leaf
def _residual(product: np.ndarray, value: float, vectors: np.ndarray, j: int) -> float:
    squares = 0.0
    for i in range(len(product)):
        squares += (product[i] - value * vectors[j, i]) ** 2
    return np.sqrt(squares)
