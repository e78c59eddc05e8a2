"""The store: a graph and its certified spectrum in one checksummed Zarr folder. See docs/store.md."""

from eigen_storage.store.arrays import MappedVectors
from eigen_storage.store.destination import check_destination
from eigen_storage.store.manifest import FORMAT_VERSION
from eigen_storage.store.reader import Store, open_store
from eigen_storage.store.writer import write_store

__all__ = ["FORMAT_VERSION", "MappedVectors", "Store", "check_destination", "open_store", "write_store"]
