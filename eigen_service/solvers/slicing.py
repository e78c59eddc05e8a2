"""Spectrum slicing, for small graphs that factorise with little fill, such as molecules.

By Sylvester's law, the positive pivots of Ã - σI = L·D·Lᵀ are as many as the eigenvalues above σ. So
bisection finds the value of any rank, inverse iteration gives its vector, and one more count proves that none
is missing. A factorisation takes a few steps for each node, and serves sixteen shifts, one in each lane.

Nothing is pivoted, so a pair may come out wrong. The caller measures them all.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import njit

from eigen_storage.system.simd import ROW, load, madd, reciprocal, store, where_positive, zeros

_INNER: dict[str, Any] = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "error_model": "numpy"}
kernel = njit(**_INNER, fastmath={"reassoc", "contract"})
"""For what only other kernels call. Entries from Python would take longer to compile than the code itself."""
leaf = njit(**_INNER, fastmath={"reassoc", "contract"}, _nrt=False)  # type: ignore[call-overload]
"""For those that make no arrays, and so need not count references, which threads would contend for."""

BISECTIONS = 30
MIDDLE, REACH = 0.0137, 1.0213
"""The first interval holds [-1, 1], and no shift is a round number, as many eigenvalues are."""
EPSILON = float(np.finfo(np.float64).eps)


class FillPattern(NamedTuple):
    """The steps of a factorisation. Each entry has a *slot*, and those of the diagonal are 0 … n-1."""

    order: np.ndarray
    """The nodes, as they are eliminated. Empty if that takes too many updates."""
    starts: np.ndarray
    rows: np.ndarray
    """rows[starts[j]:starts[j + 1]] are the neighbours that node order[j] has at its turn."""
    slots: np.ndarray
    """Of the entries between those neighbours and the node."""
    targets: np.ndarray
    """The slot between each two of those neighbours, step after step."""
    entries: np.ndarray
    """Ã by slot, with zeros for the fill."""


@kernel
def pattern_of(
    indptr: np.ndarray, indices: np.ndarray, data: np.ndarray, first: int, most: int
) -> FillPattern:
    """By minimum degree, for the diagonal block that starts at column `first`, in at most `most` updates."""
    n = len(indptr) - 1
    slot, near, degrees = np.zeros((n, n), np.uint32), np.empty((n, n), np.int64), np.zeros(n, np.int64)
    room = n + indptr[n] - indptr[0] + most
    order, starts, entries = np.empty(n, np.uint32), np.zeros(n + 1, np.uint32), np.empty(room)
    rows, slots, targets = np.empty(room, np.uint32), np.empty(room, np.uint32), np.empty(room, np.uint32)
    used = n
    for i in range(n):
        order[n - 1 - i], entries[i] = i, 0
        for e in range(indptr[i], indptr[i + 1]):
            j = indices[e] - first
            if j == i:
                entries[i] = data[e]
            elif j < i:
                entries[used] = data[e]
                used = _join(i, j, used, slot, near, degrees)
    listed = updates = 0
    for step in range(n):
        best = step
        for at in range(step, n):
            if degrees[order[at]] < degrees[order[best]]:
                best = at
            if degrees[order[best]] <= 1:
                break
        order[step], order[best] = order[best], order[step]
        node, count = order[step], degrees[order[step]]
        if listed + updates + count * (count + 1) // 2 > most:
            return FillPattern(order[:0], starts, rows, slots, targets, entries)
        for a in range(count):
            i = near[node, a]
            rows[listed], slots[listed] = i, slot[node, i]
            listed += 1
            degrees[i] -= 1
            for at in range(degrees[i]):
                if near[i, at] == node:
                    near[i, at] = near[i, degrees[i]]
            for b in range(a):
                j = near[node, b]
                if not slot[i, j]:
                    entries[used] = 0
                    used = _join(i, j, used, slot, near, degrees)
                targets[updates] = slot[i, j]
                updates += 1
        starts[step + 1] = listed
    return FillPattern(order, starts, rows, slots, targets, entries[:used])


@njit(inline="always")
def _join(i: int, j: int, used: int, slot: np.ndarray, near: np.ndarray, degrees: np.ndarray) -> int:
    slot[i, j] = slot[j, i] = used
    near[i, degrees[i]], near[j, degrees[j]] = j, i
    degrees[i] += 1
    degrees[j] += 1
    return used + 1


@kernel
def approximate(pattern: FillPattern, ranks: np.ndarray, noise: np.ndarray, vectors: np.ndarray) -> None:
    """Fill the rows of `vectors` for the eigenvalues of these ranks, counted from the largest.

    They have any length, and those of one eigenspace are independent but not orthogonal.
    """
    n = len(pattern.order)
    factor, x, lanes = np.empty((len(pattern.entries), ROW)), np.empty((n, ROW)), np.empty((3, ROW))
    for first in range(0, len(ranks), ROW):
        for lane in range(ROW):
            lanes[0, lane], lanes[1, lane] = ranks[min(first + lane, len(ranks) - 1)], 1
        rank, one, zero = load(lanes, 0), load(lanes, 1), zeros(lanes)
        shift, step = madd(MIDDLE, one, zero), REACH
        for _ in range(BISECTIONS):
            step /= 2
            too_low = where_positive(madd(-1.0, rank, _factorise(pattern, shift, one, factor)), one)
            shift = madd(2 * step, too_low, madd(-step, one, shift))
        # A shift that happened to lie far closer to one value of a cluster would favour it in all its lanes.
        _factorise(pattern, madd(2 * step, one, shift), one, factor)
        for i in range(n):
            store(x, i, load(noise, i + first))
        for _ in range(2):
            _substitute(pattern, factor, x)
        for lane in range(min(ROW, len(ranks) - first)):
            for i in range(n):
                vectors[first + lane, i] = x[i, lane]


@kernel
def counts_above(pattern: FillPattern, shifts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How many eigenvalues lie above each of sixteen shifts, and how far rounding may have moved them.

    The factors are exact for a matrix within (n + 2)·ε·|L|·|D|·|Lᵀ|, whose norm is at most its trace.
    """
    n, factor = len(pattern.order), np.empty((len(pattern.entries), ROW))
    counts, errors = np.empty(ROW), np.zeros(ROW)
    for lane in range(ROW):
        counts[lane] = 1
    store(counts, 0, _factorise(pattern, load(shifts, 0), load(counts, 0), factor))
    for step in range(n):
        node = pattern.order[step]
        for lane in range(ROW):
            errors[lane] += (n + 2) * EPSILON / abs(factor[node, lane])
        for e in range(pattern.starts[step], pattern.starts[step + 1]):
            for lane in range(ROW):
                errors[lane] += (
                    (n + 2) * EPSILON * factor[pattern.slots[e], lane] ** 2 * abs(factor[node, lane])
                )
    return counts, errors


@leaf
def _factorise(pattern: FillPattern, shift: Any, one: Any, factor: np.ndarray) -> Any:
    """Leave -1/D in the diagonal's slots and L·D in the others, and count the positive pivots."""
    order, starts, rows, slots, targets, entries = pattern
    zero = positive = zeros(factor)
    lowered, update = madd(-1.0, shift, zero), 0
    for s in range(len(order)):
        store(factor, s, madd(entries[s], one, lowered))
    for s in range(len(order), len(entries)):
        store(factor, s, madd(entries[s], one, zero))
    for step in range(len(order)):
        pivot = load(factor, order[step])
        inverse = reciprocal(-1.0, pivot)
        positive = madd(1.0, where_positive(pivot, one), positive)
        store(factor, order[step], inverse)
        for e in range(starts[step], starts[step + 1]):
            entry = load(factor, slots[e])
            ratio = madd(entry, inverse, zero)
            store(factor, rows[e], madd(ratio, entry, load(factor, rows[e])))
            for other in range(starts[step], e):
                target = targets[update]
                store(factor, target, madd(ratio, load(factor, slots[other]), load(factor, target)))
                update += 1
    return positive


@leaf
def _substitute(pattern: FillPattern, factor: np.ndarray, x: np.ndarray) -> None:
    """x = (σI - Ã)⁻¹x."""
    order, starts, rows, slots, _, _ = pattern
    zero = zeros(x)
    for step in range(len(order)):
        known = madd(load(factor, order[step]), load(x, order[step]), zero)
        for e in range(starts[step], starts[step + 1]):
            store(x, rows[e], madd(load(factor, slots[e]), known, load(x, rows[e])))
    for step in range(len(order) - 1, -1, -1):
        total = load(x, order[step])
        for e in range(starts[step], starts[step + 1]):
            total = madd(load(factor, slots[e]), load(x, rows[e]), total)
        store(x, order[step], madd(load(factor, order[step]), total, zero))
