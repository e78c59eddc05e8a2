"""Where this user's downloads and caches live."""

import hashlib
from pathlib import Path

import platformdirs


def user_cache() -> Path:
    """The user's cache folder for this product. It may not exist yet."""
    return platformdirs.user_cache_path("eigen-service")


def folder_for(url: str, purpose: str) -> Path:
    """A path in the user's cache folder for local files that belong to a URL."""
    return user_cache() / purpose / hashlib.sha256(url.encode()).hexdigest()[:16]
