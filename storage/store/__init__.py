"""The store: a graph and its certified spectrum in one checksummed Zarr folder. See docs/store.md."""

from storage.store.arrays import MappedVectors
from storage.store.destination import check_destination
from storage.store.manifest import FORMAT_VERSION
from storage.store.reader import Store, open_store
from storage.store.writer import write_store

__all__ = ["FORMAT_VERSION", "MappedVectors", "Store", "check_destination", "open_store", "write_store"]
