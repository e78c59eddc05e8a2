"""MATLAB files up to version 7.

SciPy's parser can crash on a damaged file, and expands a compressed one without bound. So it runs in its own
process, with a limit on its memory. This file is that process's script too, and so imports little.
"""

import pickle
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

HDF5 = b"MATLAB 7.3"


def read_mat(path: Path) -> dict[str, Any]:
    """Its arrays of numbers. The field A of the struct Problem is named `Problem.A`."""
    from eigen_storage.errors import InputError
    from eigen_storage.readers.arrays.matrices import checked
    from eigen_storage.readers.opening import check_expansion, expansion_limit, open_bytes, parsing

    with open_bytes(path) as file, parsing("This is not a whole MATLAB file"):
        if file.read(len(HDF5)) == HDF5:
            raise InputError("MATLAB's version 7.3 is not read. Save the file again with '-v7'.")
        limit = expansion_limit(path)
        child = subprocess.run([sys.executable, "-P", __file__, str(limit)], stdin=file, capture_output=True)
        arrays = pickle.loads(child.stdout) if child.returncode == 0 else ValueError("its parser crashed")
        if isinstance(arrays, MemoryError):
            check_expansion(path, limit + 1)
        if isinstance(arrays, Exception):
            raise arrays
        return {name: checked(array) if hasattr(array, "nnz") else array for name, array in arrays.items()}


def _numeric(struct: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in struct.items():
        if isinstance(value, dict):
            yield from _numeric(value, f"{prefix}{name}.")
        elif hasattr(value, "dtype") and value.dtype.kind in "biufc" and not name.startswith("__"):
            yield prefix + name, value


def _load(limit: int) -> dict[str, Any] | Exception:
    import resource

    import psutil
    from scipy.io import loadmat

    with suppress(ValueError):  # macOS sets no such limit, and a lower one may be in force
        resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 2 * limit,) * 2)
    try:
        sys.stdin.buffer.seek(0)
        return dict(_numeric(loadmat(sys.stdin.buffer, simplify_cells=True, spmatrix=False)))
    except MemoryError:
        return MemoryError()
    except Exception as error:
        return ValueError(str(error))


if __name__ == "__main__":
    pickle.dump(_load(int(sys.argv[1])), sys.stdout.buffer, pickle.HIGHEST_PROTOCOL)
