"""Libraries that are loaded late, and may not work with this Python or with each other."""

import sys
import warnings
from functools import cache
from importlib import import_module
from importlib.metadata import version
from types import ModuleType

from eigen_storage.errors import ResourceError


@cache
def pyg() -> ModuleType:
    """PyTorch Geometric, without the warnings that importing it raises."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return import_module("torch_geometric")
    except AttributeError as error:
        raise ResourceError(
            f"PyG {version('torch-geometric')} cannot be imported beside torch {version('torch')} ({error}). "
            "Install this package again, which brings a pair that works."
        ) from error


@cache
def pyg_layers() -> ModuleType:
    """`torch_geometric.nn`, once it has been seen to build a layer."""
    layers = pyg().nn
    try:
        layers.MessagePassing()
    except TypeError as error:  # it reads annotations through a private function of `typing`
        python = f"{sys.version_info.major}.{sys.version_info.minor}"
        raise ResourceError(
            f"This model is made of PyG's layers, which PyG {version('torch-geometric')} cannot build on "
            f"Python {python}. Use Python 3.14, or another model."
        ) from error
    return layers
