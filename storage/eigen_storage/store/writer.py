"""Writing a store."""

import errno
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from eigen_storage.errors import ResourceError, StoreError, reason
from eigen_storage.records.graph import Graph
from eigen_storage.records.packing import describe, pack
from eigen_storage.records.spectrum import SIDES, Spectrum
from eigen_storage.store.builder import write_files
from eigen_storage.store.destination import Contents, check_room, finished_store
from eigen_storage.store.manifest import Attributes, write_attributes
from eigen_storage.store.upload import upload
from eigen_storage.system.files.publishing import publishing
from eigen_storage.system.places import Bucket, Folder, Place, locate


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
    place, request = locate(address), Contents(graph, spectrum.operator, spectrum.k, spectrum.tol)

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
        remedy = "Free some space or choose another `out`." if full else "Try again or choose another `out`."
        kind = ResourceError if full else StoreError
        raise kind(f"Could not write {place}: {reason(error)}. {remedy}") from error
