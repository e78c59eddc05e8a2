"""Arrays and sparse matrices as NumPy and SciPy save them, and what they mean as graphs."""

from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

import numpy as np
import scipy.sparse as sp

from storage.adjacency import check_size
from storage.errors import InputError
from storage.readers.opening import one_line, open_bytes, suffix

type Matrix = np.ndarray | sp.coo_array


def _load_npz(file: IO[bytes]) -> Any:
    matrix = sp.load_npz(file)
    if hasattr(matrix, "check_format"):
        matrix.check_format()  # SciPy's conversions trust the indices
    return matrix


def _load_matrix_market(file: IO[bytes]) -> Any:
    from scipy.io import mmread

    return mmread(file, spmatrix=False)


MATRIX_FORMATS: dict[str, tuple[Callable[[IO[bytes]], Any], str]] = {
    ".mm": (_load_matrix_market, "Matrix Market file"),
    ".mtx": (_load_matrix_market, "Matrix Market file"),
    ".npy": (np.lib.format.read_array, "array of numbers or text as numpy.save writes it"),
    ".npz": (_load_npz, "sparse matrix as scipy.sparse.save_npz writes it"),
}


def read_matrix(path: Path) -> Matrix:
    load, expected = MATRIX_FORMATS[suffix(path)]
    with open_bytes(path) as file:
        try:
            matrix = load(file)
        except (ValueError, OverflowError, KeyError, TypeError, NotImplementedError, EOFError) as error:
            # NumPy takes whatever it does not know for a pickle, and suggests running it.
            cause = "" if "pickle" in str(error) else f" ({one_line(error)})"
            raise InputError(f"This is not a whole {expected}{cause}.") from error
    return sp.coo_array(matrix) if sp.issparse(matrix) else matrix


def entries(matrix: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """An adjacency matrix's rows, columns and weights. Zeros are not edges, even if they are stored."""
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or matrix.dtype.kind not in "biuf":
        raise InputError(
            f"An adjacency matrix is square and real, but this is {matrix.shape}, {matrix.dtype}."
        )
    matrix = matrix.tocoo() if sp.issparse(matrix) else sp.coo_array(matrix.astype(np.float64, copy=False))
    check_size(matrix.shape[0], matrix.nnz)
    if (matrix.data == 1).all():
        return matrix.row, matrix.col, None
    stored = matrix.data != 0
    return matrix.row[stored], matrix.col[stored], matrix.data[stored]


def by_columns(array: np.ndarray, widths: tuple[int, ...] = (2,)) -> np.ndarray:
    """An array of edges as (width, edges), whichever way round it is. The first width that fits decides."""
    if array.shape == (2, 2) and array[0, 1] != array[1, 0]:
        raise InputError(
            "A 2×2 array could hold an edge in each row or in each column. List one of the edges twice."
        )
    for width in widths:
        if array.ndim == 2 and width in array.shape:
            return array.T if array.shape[1] == width else array
    raise InputError(
        f"An array of edges is E×2 or 2×E, but this is {array.shape}. "
        "Pass an adjacency matrix as a SciPy sparse one."
    )
