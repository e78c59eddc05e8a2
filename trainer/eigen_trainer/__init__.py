"""Store in, trained model out. See docs/training.md."""

from typing import TYPE_CHECKING

from eigen_storage import exports

if TYPE_CHECKING:
    from eigen_storage.exports import *  # noqa: F403
    from eigen_trainer.api import Result, fit

__all__ = ["Result", "fit"]
__all__ += exports.__all__
__getattr__ = exports.on_first_use(__name__, Result="api", fit="api")


def __dir__() -> list[str]:
    return __all__
