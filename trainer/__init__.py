"""Store in, trained model out. See docs/training.md.

Names are imported on first use, so that the command line starts without torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING

import storage  # noqa: F401  (it refuses Windows)

if TYPE_CHECKING:
    from trainer.api import Result, fit

__all__ = ["Result", "fit"]


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module("trainer.api"), name)


def __dir__() -> list[str]:
    return [*globals(), *__all__]
