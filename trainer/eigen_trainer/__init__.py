"""Store in, trained model out. See docs/training.md."""

from typing import TYPE_CHECKING

from eigen_storage.exports import on_first_use

if TYPE_CHECKING:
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
    from eigen_trainer.api import Result, fit

__all__ = [
    "DamagedError",
    "EigenError",
    "Graph",
    "InputError",
    "ReadOptions",
    "RemoteError",
    "ResourceError",
    "Result",
    "SolverError",
    "StoreError",
    "as_graph",
    "catalogue",
    "fit",
    "load_dataset",
    "open_store",
    "read_graph",
]
__getattr__ = on_first_use(__name__, {"eigen_trainer.api": ("Result", "fit")})


def __dir__() -> list[str]:
    return __all__
