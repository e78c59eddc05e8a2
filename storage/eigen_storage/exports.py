"""What the two outer packages export on behalf of this one, and how they put off importing it."""

from collections.abc import Callable
from importlib import import_module
from typing import TYPE_CHECKING

from eigen_storage.errors import (
    DamagedError,
    EigenError,
    InputError,
    RemoteError,
    ResourceError,
    SolverError,
    StoreError,
)

if TYPE_CHECKING:
    from eigen_storage.datasets import catalogue, load_dataset
    from eigen_storage.readers import ReadOptions, as_graph, read_graph
    from eigen_storage.records.graph import Graph
    from eigen_storage.store import open_store

__all__ = ["Graph", "ReadOptions", "as_graph", "catalogue", "load_dataset", "open_store", "read_graph"]
__all__ += ["EigenError", "InputError", "ResourceError", "SolverError"]
__all__ += ["DamagedError", "RemoteError", "StoreError"]

HOMES = {
    **dict.fromkeys(__all__, __name__),
    **dict.fromkeys(("catalogue", "load_dataset"), "eigen_storage.datasets"),
    **dict.fromkeys(("ReadOptions", "as_graph", "read_graph"), "eigen_storage.readers"),
    "Graph": "eigen_storage.records.graph",
    "open_store": "eigen_storage.store",
}


def on_first_use(package: str, **own: str) -> Callable[[str], object]:
    """A package's `__getattr__`, so that the commands start without NumPy or torch.

    `own` gives the module within the package for each of its own names.
    """
    homes = HOMES | {name: f"{package}.{module}" for name, module in own.items()}

    def load(name: str) -> object:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(import_module(homes[name]), name)

    return load
