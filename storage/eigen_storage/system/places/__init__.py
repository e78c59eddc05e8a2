"""Where stores and caches live: a folder, or a prefix in an object store."""

import re
from pathlib import Path

from eigen_storage.errors import InputError
from eigen_storage.system.files.folders import expand_home
from eigen_storage.system.places.base import FileInfo, Place
from eigen_storage.system.places.bucket import Bucket
from eigen_storage.system.places.folder import Folder

__all__ = ["Bucket", "FileInfo", "Folder", "Place", "locate"]


def locate(address: Path | str | Place) -> Place:
    """The place that a path or URL names. Nothing is read or made yet."""
    if isinstance(address, Place):
        return address
    if isinstance(address, Path) or "://" not in address:
        return Folder(expand_home(address))
    scheme, _, rest = address.partition("://")
    if scheme == "file":
        return Folder(expand_home(rest))
    # Addresses are printed and recorded, so one that may hold a secret is refused, and not repeated.
    if re.search(r"^[^/]*@|:.*@|\?", rest) or not re.fullmatch(r"[a-z][a-z0-9]*", scheme):
        raise InputError(
            "A URL must look like s3://BUCKET/PATH, without a user, password or query. "
            "Put credentials in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
        )
    return Bucket.at(scheme, rest.strip("/"))
