"""A normalised adjacency matrix in fewer entries, where nearby rows have many neighbours in common.

Without edge weights, Ã_ij is s_i s_j with s_i² = Ã_ii. So if several rows share several columns, the sum of
s_j x_j over those can be worked out once, as a further row of x, of which each takes s_i times.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from eigen_trainer.ops.kernels.blocks import BLOCK

GROUP = BLOCK // 2
"""So many consecutive rows look for columns in common."""
ROW_COST = 4
"""In entries."""


class Factored(NamedTuple):
    """In CSR, the matrix's n rows, and after them the common sums, which the columns from n on stand for."""

    indptr: np.ndarray
    indices: np.ndarray
    values: np.ndarray
    sums: np.ndarray
    """Block b of the rows, and no other, uses the rows from sums[b] to sums[b + 1]."""


def factored(matrix: sp.csr_array) -> Factored:
    nodes, roots, entries = matrix.shape[0], abs(matrix.diagonal().astype(float)) ** 0.5, matrix.tocoo()
    rows, columns, values = entries.row, entries.col, entries.data
    plain = np.isclose(values, roots[rows] * roots[columns], rtol=2**-22, atol=0)
    # For each group and column, the rows that have it as the bits of a number. Equal ones make a kind.
    bits = sp.csr_array(
        (1 << rows[plain] % GROUP, (rows[plain] // GROUP, columns[plain])), matrix.shape
    ).tocoo()
    kinds, kind, sizes = np.unique(
        bits.row.astype(np.int64) << GROUP | bits.data, return_inverse=True, return_counts=True
    )
    takers = np.bitwise_count(kinds % 2**GROUP)
    worth = sizes * takers > sizes + takers + ROW_COST
    places, chosen, moved = nodes - 1 + worth.cumsum(), kinds[worth], worth[kind]
    pairs = bits.row[moved].astype(np.int64) * nodes + bits.col[moved]
    left = ~(plain & np.isin(rows.astype(np.int64) // GROUP * nodes + columns, pairs))
    common, offsets = np.nonzero(chosen[:, None] >> np.arange(GROUP) & 1)
    users = (chosen[common] >> GROUP) * GROUP + offsets
    pieces = [
        (values[left], rows[left], columns[left]),
        (roots[users], users, nodes + common),
        (roots[bits.col[moved]], places[kind[moved]], bits.col[moved]),
    ]
    data, *where = map(np.concatenate, zip(*pieces, strict=True))
    whole = sp.csr_array((data.astype(np.float32), where), (nodes + len(chosen),) * 2)
    sums = nodes + np.searchsorted((chosen >> GROUP) * GROUP, np.arange(0, nodes + BLOCK, BLOCK))
    index = matrix.indptr.dtype
    return Factored(whole.indptr.astype(index), whole.indices.astype(index), whole.data, sums)
