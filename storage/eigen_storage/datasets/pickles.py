"""Reading pickles as data: NumPy's arrays, SciPy's sparse matrices and plain containers, and nothing else.

NumPy's own rebuilding functions would take raw pointers from a file, so stand-ins take their place.
"""

import math
import pickle
import re
from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from eigen_storage.readers.arrays.matrices import checked


def unpickle(path: Path) -> Any:
    """The content of a pickle, or of a .npy file of objects."""
    with path.open("rb") as file:
        if path.suffix == ".npy":
            np.lib.format.read_magic(file)
            np.lib.format.read_array_header_1_0(file)
        try:
            content = _Unpickler(file, encoding="latin1").load()  # Python 2 kept arrays' bytes as text
        except pickle.UnpicklingError as error:
            raise ValueError(f"{path.name}: {error}") from error
    return content.matrix() if isinstance(content, _Sparse) else content


class _Dtype:
    """Keeps a type's code and byte order, and not the flags that could pass bytes off as objects."""

    def __init__(self, code: str, *_: Any) -> None:
        self.dtype = np.dtype(code)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.dtype = self.dtype.newbyteorder(state[1])


class _Array(np.ndarray):
    def __new__(cls, *_: Any) -> _Array:
        return super().__new__(cls, 0)

    def __setstate__(self, state: Any) -> None:
        version, shape, kind, fortran, content = state
        if kind.dtype.hasobject and len(content) != math.prod(shape):
            raise pickle.UnpicklingError("an array does not fill its shape")
        super().__setstate__((version, shape, kind.dtype, fortran, content))


class _Sparse:
    """Takes the attributes of a sparse matrix, to build it again through SciPy's checks."""

    format: str

    def matrix(self) -> Any:
        parts, kind = vars(self), getattr(sp, f"{self.format}_array")
        shape = parts.get("_shape") or parts["shape"]
        if self.format == "coo":
            return kind((parts["data"], parts.get("coords") or (parts["row"], parts["col"])), shape)
        return checked(kind((parts["data"], parts["indices"], parts["indptr"]), shape))


def _from_buffer(content: bytes, kind: _Dtype, shape: Any = (), order: Any = "C") -> np.ndarray:
    return np.frombuffer(content, kind.dtype).reshape(shape, order=order).copy()


ALLOWED: dict[str, Any] = {
    r"numpy\.dtype": _Dtype,
    r"numpy\.(ndarray|matrix)|numpy\._?core\.multiarray\._reconstruct": _Array,
    r"numpy\._?core\.numeric\._frombuffer": _from_buffer,
    r"numpy\._?core\.multiarray\.scalar": lambda kind, content: _from_buffer(content, kind)[()],
    r"collections\.defaultdict": defaultdict,
    r"(builtins|__builtin__)\.list": list,
    r"_codecs\.encode": lambda text, _: text.encode("latin1"),  # bytes, in protocol 2
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        wanted = f"{module}.{name}"
        if sparse := re.fullmatch(r"scipy\.sparse[\w.]*\.(csr|csc|coo)_(matrix|array)", wanted):
            return type(name, (_Sparse,), {"format": sparse[1]})
        for pattern, stand_in in ALLOWED.items():
            if re.fullmatch(pattern, wanted):
                # A pickle can set attributes on what it is given, so it gets no object that outlives it.
                return partial(stand_in)
        raise pickle.UnpicklingError(f"the pickle asks for {wanted}, and only arrays are read from one")
