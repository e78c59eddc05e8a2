"""Writing a store."""

import errno
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from storage.errors import ResourceError, StoreError, reason
from storage.graph import Graph
from storage.packing import describe, pack
from storage.places import Bucket, Folder, Place, locate
from storage.publishing import publishing
from storage.spectrum import SIDES, Spectrum
from storage.store.builder import write_files
from storage.store.destination import Request, check_room, finished_store
from storage.store.manifest import Attributes, write_attributes
from storage.store.upload import upload


def write_store(
    address: Path | str | Place,
    graph: Graph,
    spectrum: Spectrum,
    *,
    provenance: Mapping[str, Any],
    overwrite: bool,
) -> None:
    """Publish a store at a path or URL, which holds the old store or the new one whatever happens meanwhile.

    The checks of `check_destination` are made again, since a solve takes long enough for things to change.
    """
    if spectrum.sides != SIDES:
        raise StoreError("A store holds both ends of a spectrum, and this one has a single end.")
    place, request = locate(address), Request(graph, spectrum.operator, spectrum.k, spectrum.tol)

    def may_replace() -> bool:
        return not finished_store(place, request, overwrite)

    def build(root: Place) -> Attributes:
        about = {"fingerprint": graph.fingerprint, "graph": describe(graph)}
        return about | write_files(root, spectrum, pack(graph), provenance)

    try:
        if not may_replace():
            return
        if isinstance(place, Bucket):
            upload(place, build, may_replace)
        elif isinstance(place, Folder):
            check_room(place, request)
            with publishing(place.path, may_replace) as folder:
                write_attributes(Folder(folder), build(Folder(folder)))
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        remedy = "Free some space or choose another --out." if full else "Try again or choose another --out."
        kind = ResourceError if full else StoreError
        raise kind(f"Could not write {place}: {reason(error)}. {remedy}") from error
