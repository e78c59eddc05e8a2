"""Files of arrays and matrices. Those of NumPy and MATLAB may hold several, each under its name."""

from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
import scipy.sparse as sp

from eigen_storage.errors import InputError
from eigen_storage.readers.arrays.matlab import read_mat
from eigen_storage.readers.arrays.matrices import Matrix, checked
from eigen_storage.readers.arrays.matrix_market import read_matrix_market
from eigen_storage.readers.opening import check_expansion, open_bytes, open_zip, parsing, suffix
from eigen_storage.readers.tables.table import key

type Arrays = dict[str, Matrix]
"""The one array of a file that names none is under the empty name."""

FEATURES = ("attr", "attrmatrix", "attributes", "features", "nodefeatures", "nodefeat", "feats", "fea", "x")
LABELS = ("labels", "label", "nodelabels", "nodelabel", "y", "gnd", "group")
CSR_PARTS = ("data", "indices", "indptr", "shape")


def read_arrays(path: Path) -> Arrays:
    return ARRAY_READERS[suffix(path)](path)


def name_among(arrays: Arrays, usual: Iterable[str]) -> str | None:
    """The first of the usual names that an array has, apart from the struct that it lies in."""
    names = {key(name.rpartition(".")[2]): name for name in reversed(arrays)}
    return next((names[name] for name in usual if name in names), None)


def inventory(arrays: Arrays) -> str:
    return ", ".join(f"{name[:40]!r} {array.shape}" for name, array in list(arrays.items())[:8]) or "none"


def _read_npy(path: Path) -> Arrays:
    with open_bytes(path) as file, parsing("This is not a whole array of numbers or text from numpy.save"):
        return {"": np.lib.format.read_array(file)}


def _read_npz(path: Path) -> Arrays:
    """Arrays of objects are pickles, and are passed over."""
    arrays: Arrays = {}
    with open_bytes(path) as file, parsing("This is not a whole .npz file"):
        archive = open_zip(file)
        check_expansion(path, sum(member.file_size for member in archive.infolist()))
        if "format.npy" in archive.namelist():
            file.seek(0)
            return {"": checked(sp.load_npz(file))}
        for name in archive.namelist():
            if name.endswith(".npy") and b"'|O'" not in archive.open(name).read(128):
                arrays[name.removesuffix(".npy")] = np.lib.format.read_array(archive.open(name))
        return _with_sparse_matrices(arrays)


def _with_sparse_matrices(arrays: Arrays) -> Arrays:
    """gnn-benchmark keeps the CSR matrix `adj` as `adj_data`, `adj_indices`, …, or with points for the _."""
    for prefix in [name.removesuffix("indptr") for name in arrays if name.endswith("indptr")]:
        if all(prefix + part in arrays for part in CSR_PARTS):
            *parts, shape = (arrays.pop(prefix + part) for part in CSR_PARTS)
            if any(part.dtype.kind not in "iu" for part in (*parts[1:], shape)):
                raise InputError(f"The indices of the sparse matrix {prefix[:40]!r} are not whole numbers.")
            arrays[prefix.rstrip("_.")] = checked(sp.csr_array(tuple(parts), shape=tuple(shape)))
    return arrays


ARRAY_READERS: dict[str, Callable[[Path], Arrays]] = {
    **dict.fromkeys((".mm", ".mtx"), lambda path: {"": read_matrix_market(path)}),
    ".mat": read_mat,
    ".npy": _read_npy,
    ".npz": _read_npz,
}
