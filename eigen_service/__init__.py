"""Graph in, certified spectrum out. See docs/python.md."""

from typing import TYPE_CHECKING

from eigen_service.runtime import forks  # noqa: F401  (it notes the process's id before any fork)
from eigen_storage.exports import on_first_use

if TYPE_CHECKING:
    from eigen_service.api import Eigenpairs, eigenpairs
    from eigen_service.pyg import AddLaplacianEigenvectorPE
    from eigen_storage.datasets import catalogue, load_dataset
    from eigen_storage.errors import (
        DamagedError,
        EigenError,
        InputError,
        RemoteError,
        ResourceError,
        SolverError,
        StoreError,
    )
    from eigen_storage.readers import ReadOptions, as_graph, read_graph
    from eigen_storage.records.graph import Graph
    from eigen_storage.store import open_store

__all__ = [
    "AddLaplacianEigenvectorPE",
    "DamagedError",
    "EigenError",
    "Eigenpairs",
    "Graph",
    "InputError",
    "ReadOptions",
    "RemoteError",
    "ResourceError",
    "SolverError",
    "StoreError",
    "as_graph",
    "catalogue",
    "eigenpairs",
    "load_dataset",
    "open_store",
    "read_graph",
]
__getattr__ = on_first_use(
    __name__,
    {"eigen_service.api": ("Eigenpairs", "eigenpairs"), "eigen_service.pyg": ("AddLaplacianEigenvectorPE",)},
)


def __dir__() -> list[str]:
    return __all__
