"""What a dense or sparse array means as a graph."""

from typing import Any

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from eigen_storage.errors import InputError
from eigen_storage.readers.opening import parsing
from eigen_storage.records.adjacency import check_size

type Matrix = np.ndarray | sp.coo_array


def checked(matrix: Any) -> sp.coo_array:
    """A sparse matrix from a file. SciPy's conversions trust its indices."""
    if hasattr(matrix, "check_format"):
        matrix.check_format()
        if (np.diff(matrix.indptr) < 0).any():  # which it looks at only if the last one is above 0
            raise ValueError("its row pointers go backwards")
    return sp.coo_array(matrix)


def as_column(values: np.ndarray) -> pa.ChunkedArray:
    if values.ndim != 1 or values.dtype.kind not in "biufSU":
        raise InputError(f"An array of {values.dtype} with the shape {values.shape} is not numbers or text.")
    with parsing(f"The array of {values.dtype} cannot be read"):
        return pa.chunked_array([values.astype(values.dtype.newbyteorder("="))])


def is_real(matrix: Any) -> bool:
    return matrix.ndim == 2 and matrix.dtype.kind in "biuf"


def is_square(matrix: Any) -> bool:
    return is_real(matrix) and matrix.shape[0] == matrix.shape[1]


def entries(matrix: Any, square: bool = True) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """An adjacency matrix's rows, columns and weights. Repeated entries are summed, as SciPy defines them."""
    if not is_real(matrix) or (square and not is_square(matrix)):
        raise InputError(
            f"An adjacency matrix is square and real, but this is {matrix.shape}, {matrix.dtype}."
        )
    if sp.issparse(matrix):
        check_size(max(matrix.shape), matrix.nnz)
        # Small integers would wrap around in a sum.
        matrix = matrix.astype(np.float64) if matrix.dtype.kind in "iu" else matrix
        if not (matrix := matrix.tocsr()).has_canonical_format:
            matrix = matrix.tocoo().tocsr()
        matrix = matrix.tocoo()
        rows, columns, weights = matrix.row, matrix.col, matrix.data
    else:
        rows, columns = np.nonzero(matrix)
        weights = matrix[rows, columns]
    return rows, columns, None if (weights == 1).all() else weights


def is_adjacency(array: np.ndarray) -> bool:
    """Whether a dense array is a matrix, and not a list of edges. Only the smallest squares can be either."""
    if not is_square(array):
        return False
    if len(array) == 3 and not np.allclose(array, array.T, equal_nan=True) and array.max() > 1:
        raise InputError("A 3×3 array could be a matrix or three edges. Give a matrix as a sparse one.")
    return len(array) != 2 or array.dtype == bool or bool((array != np.round(array)).any())


def by_columns(array: np.ndarray, widths: tuple[int, ...] = (2,)) -> np.ndarray:
    """An array of edges as (width, edges), whichever way round it is. The first width that fits decides."""
    if array.shape == (2, 2) and array[0, 1] != array[1, 0]:
        raise InputError(
            "A 2×2 array could hold an edge in each row or in each column. List one of the edges twice."
        )
    for width in widths:
        if array.ndim == 2 and width in array.shape:
            return array.T if array.shape[1] == width else array
    raise InputError(f"An array of edges is E×2 or 2×E, and a matrix is square, but this is {array.shape}.")
