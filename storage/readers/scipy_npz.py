"""An adjacency matrix saved by `scipy.sparse.save_npz`. Every row is a node, and every non-zero a weight."""

import io
from pathlib import Path

import scipy.sparse as sp

from storage.errors import InputError
from storage.graph import Graph, undirected
from storage.readers.compression import DAMAGE


def read_scipy_npz(path: Path) -> Graph:
    content = io.BytesIO(path.read_bytes())
    try:
        matrix = sp.load_npz(content)
        if hasattr(matrix, "check_format"):
            matrix.check_format()  # SciPy's conversions trust the indices
        matrix = sp.coo_array(matrix)
    except (*DAMAGE, KeyError, TypeError, NotImplementedError) as error:
        raise InputError("This is not a whole sparse matrix as scipy.sparse.save_npz writes it.") from error
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or matrix.dtype.kind == "c":
        raise InputError(
            f"An adjacency matrix is square and real, but this is {matrix.shape}, {matrix.dtype}."
        )
    matrix.eliminate_zeros()
    weights = None if (matrix.data == 1).all() else matrix.data
    return Graph(undirected(matrix.shape[0], matrix.row, matrix.col, weights), name="The matrix")
