"""Graph in, certified spectrum out. See docs/python.md.

Names are imported on first use, so that the command line starts without NumPy and the solver without torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from eigen_service import forks  # noqa: F401  (it must see every fork, and so is not imported late)

if TYPE_CHECKING:
    from eigen_service.api import Eigenpairs, eigenpairs
    from eigen_service.pyg import AddLaplacianEigenvectorPE
    from storage.errors import EigenError
    from storage.store import open_store

__all__ = ["AddLaplacianEigenvectorPE", "EigenError", "Eigenpairs", "eigenpairs", "open_store"]

_MODULES = {
    "AddLaplacianEigenvectorPE": "eigen_service.pyg",
    "EigenError": "storage.errors",
    "Eigenpairs": "eigen_service.api",
    "eigenpairs": "eigen_service.api",
    "open_store": "storage.store",
}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULES[name]), name)


def __dir__() -> list[str]:
    return [*globals(), *__all__]
