"""The cache: spectra by graph content, in a folder or an object store. See docs/cache.md."""

from eigen_storage.cache.cache import Cache, Found, open_cache
from eigen_storage.cache.entries import Entry

__all__ = ["Cache", "Entry", "Found", "open_cache"]
