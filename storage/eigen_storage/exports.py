"""What the two outer packages export on behalf of this one, and how they put off importing it."""

from collections.abc import Callable
from importlib import import_module

SHARED = {
    "eigen_storage.datasets": ("catalogue", "load_dataset"),
    "eigen_storage.errors": (
        *("DamagedError", "EigenError", "InputError", "RemoteError"),
        *("ResourceError", "SolverError", "StoreError"),
    ),
    "eigen_storage.readers": ("ReadOptions", "as_graph", "read_graph"),
    "eigen_storage.records.graph": ("Graph",),
    "eigen_storage.store": ("open_store",),
}


def on_first_use(package: str, own: dict[str, tuple[str, ...]]) -> Callable[[str], object]:
    """A package's `__getattr__`, so that the commands start without NumPy or torch."""
    homes = {name: module for module, names in (SHARED | own).items() for name in names}

    def load(name: str) -> object:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(import_module(homes[name]), name)

    return load
