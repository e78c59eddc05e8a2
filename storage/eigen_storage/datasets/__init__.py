"""Public graphs by name. See docs/data.md."""

from eigen_storage.datasets.loading import load_dataset
from eigen_storage.datasets.registry import Listing, canonical_name, catalogue

__all__ = ["Listing", "canonical_name", "catalogue", "load_dataset"]
