"""Graph in, certified spectrum out. See docs/python.md."""

from typing import TYPE_CHECKING

from eigen_service.runtime import forks  # noqa: F401  (it notes the process's id before any fork)
from eigen_storage import exports

if TYPE_CHECKING:
    from eigen_service.api import Eigenpairs, eigenpairs
    from eigen_service.each.entry import EigenpairsEach, eigenpairs_each
    from eigen_service.pyg import AddLaplacianEigenvectorPE
    from eigen_storage.exports import *  # noqa: F403

__all__ = ["AddLaplacianEigenvectorPE", "Eigenpairs", "EigenpairsEach", "eigenpairs", "eigenpairs_each"]
__all__ += exports.__all__
__getattr__ = exports.on_first_use(
    __name__,
    AddLaplacianEigenvectorPE="pyg",
    Eigenpairs="api",
    eigenpairs="api",
    EigenpairsEach="each.entry",
    eigenpairs_each="each.entry",
)


def __dir__() -> list[str]:
    return __all__
