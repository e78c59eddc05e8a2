"""Public graphs by name. See docs/data.md.

`readers` is imported where a raw file is parsed: it needs PyArrow, and loading a converted copy does not.
"""

from eigen_storage.datasets.loading import load_dataset
from eigen_storage.datasets.registry import Listing, canonical_name, catalogue

__all__ = ["Listing", "canonical_name", "catalogue", "load_dataset"]
