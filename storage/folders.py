"""Where this user's downloads and caches live."""

from pathlib import Path

import platformdirs


def user_cache() -> Path:
    """The user's cache folder for this product. It may not exist yet."""
    return platformdirs.user_cache_path("eigen-service")
