"""The root attributes of a store, which list every file's size and checksum and carry their own."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import xxhash

from eigen_storage.errors import DamagedError, StoreError
from eigen_storage.system.places import Place

FORMAT = "eigen-service-store"
FORMAT_VERSION = 1
METADATA = "zarr.json"
UPLOADS = ".upload"
"""Where a writer to a URL keeps its lease, and the files that are not yet in their places."""
FIRST_UPLOAD = f"{UPLOADS}/first"
"""Marks files without a manifest as an unfinished upload, and not a damaged store."""

LAYOUT = re.compile(r"((top|bottom|graph)/([a-z_]+/)*)?(zarr\.json|c(/\d+)+)")
"""Tells a store's own files from a user's where there is no manifest to do so."""

Attributes = dict[str, Any]


def file_entry(content: bytes | memoryview) -> dict[str, Any]:
    """What the manifest says of a file with this content."""
    return {"bytes": memoryview(content).nbytes, "xxh3": xxhash.xxh3_64_hexdigest(content)}


def write_attributes(root: Place, attributes: Mapping[str, Any]) -> None:
    """Write the manifest. A store exists from that moment, so it comes after every file that it lists."""
    named = {"format": FORMAT, "format_version": FORMAT_VERSION, **attributes}
    plain = json.loads(json.dumps(named, default=lambda x: x.item() if isinstance(x, np.generic) else str(x)))
    document = {"zarr_format": 3, "node_type": "group", "attributes": plain | {"checksum": _checksum(plain)}}
    root.write(METADATA, json.dumps(document, indent=2).encode())


def read_attributes(root: Place) -> Attributes:
    """The root attributes, if they are whole and of a format that this release reads."""
    try:
        document = json.loads(root.read(METADATA))
        attributes = document["attributes"]
        if (version := attributes["format_version"]) > FORMAT_VERSION:
            raise StoreError(
                f"{root} is from a newer release: its format is {version}, and this release reads "
                f"{FORMAT_VERSION}. Upgrade eigen-service, or run `eigen-service compute --overwrite`."
            )
        found = (document["zarr_format"], document["node_type"], attributes.pop("checksum"))
    except FileNotFoundError:
        raise damaged(root, METADATA, "is missing") from None
    except ValueError, LookupError, TypeError:
        raise damaged(root, METADATA, "cannot be parsed") from None
    if found != (3, "group", _checksum(attributes)):
        raise damaged(root, METADATA, "fails its checksum")
    return attributes


def is_store(root: Place) -> bool:
    """Whether a store was written here. Its ends name the format too, so a damaged one is recognised."""
    for group in ("", "top/", "bottom/"):
        with suppress(FileNotFoundError):
            if f'"{FORMAT}"'.encode() in root.read(group + METADATA):
                return True
    return False


def damaged(root: Place, name: str, fault: str) -> DamagedError:
    error = DamagedError(
        f"The store is damaged: {root / name} {fault}. Run `eigen-service compute --overwrite`."
    )
    error.fault = f"{name} {fault}"
    return error


def _checksum(attributes: Mapping[str, Any]) -> str:
    return xxhash.xxh3_64_hexdigest(json.dumps(attributes, sort_keys=True).encode())
