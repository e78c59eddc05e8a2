"""Whether a store may be written at a path or URL, decided before any time is spent on solving."""

import json
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from eigen_storage.errors import StoreError
from eigen_storage.records.graph import Graph, Operator
from eigen_storage.records.packing import pack, same_content
from eigen_storage.records.spectrum import end_sizes
from eigen_storage.store.chunks import vector_type
from eigen_storage.store.manifest import LAYOUT, METADATA, UPLOADS, is_store, read_attributes
from eigen_storage.store.reader import Store, holds_anything, open_store
from eigen_storage.store.upload import check_writable, finish_interrupted
from eigen_storage.system.files.access import is_read_only
from eigen_storage.system.files.folders import require_disk
from eigen_storage.system.files.outputs import writable_parent
from eigen_storage.system.files.publishing import tidy
from eigen_storage.system.places import Bucket, Folder, Place, locate


@dataclass(frozen=True)
class Contents:
    """What a store is to hold."""

    graph: Graph
    operator: Operator
    k: int
    tol: float


def check_destination(
    address: Path | str | Place, graph: Graph, *, operator: Operator, k: int, tol: float, overwrite: bool
) -> Store | None:
    """The store at `address` if it already answers the request, or None if one can be written there."""
    place, request = locate(address), Contents(graph, operator, k, tol)
    if isinstance(place, Bucket):
        finish_interrupted(place)
    if store := finished_store(place, request, overwrite):
        return store
    if isinstance(place, Folder):
        check_room(place, request)
    else:
        check_writable(place)
    return None


def finished_store(place: Place, request: Contents, overwrite: bool) -> Store | None:
    """The intact store that answers the request, None if `place` is free to use, and otherwise an error."""
    if isinstance(place, Folder):
        tidy(place.path)
    if not holds_anything(place):
        _refuse_read_only(place)
        return None
    if not is_store(place):
        raise StoreError(f"{place} exists and is not a store, so it is never replaced. Choose another `out`.")
    if overwrite:
        if stray := _stray_files(place):
            raise StoreError(
                f"{place / min(stray)} is not part of the store and would be lost with it. Move it out first."
            )
        _refuse_read_only(place)
        return None
    store = open_store(place)
    if difference := _difference(store, request):
        raise StoreError(
            f"{place} holds a store {difference}. Pass `overwrite=True` or choose another `out`."
        )
    store.check()
    return store


def check_room(folder: Folder, request: Contents) -> None:
    """Raise unless a store can be built beside `folder` and moved there. An old one stays until then."""
    path, target = folder.path, folder.path.resolve()
    if target.is_mount() or target == Path.cwd():
        raise StoreError(f"The folder {target} cannot be swapped for a store. Try `out={path / 'eig.zarr'}`.")
    parent, graph = writable_parent(target), request.graph
    entries = graph.nodes * sum(end_sizes(graph.nodes, request.k).values())
    # A crowded end has a bound below the tolerance, and may need twice this.
    needed = entries * vector_type(request.tol).itemsize + graph_bytes(graph)
    require_disk(parent, needed, "The store", "Lower `k`, free some space or choose another `out`.")


def graph_bytes(graph: Graph) -> int:
    return sum(array.nbytes for array in pack(graph).values())


def _refuse_read_only(place: Place) -> None:
    if isinstance(place, Folder):
        for path in (place.path, *place.path.rglob("*")):
            if is_read_only(path):
                raise StoreError(
                    f"{path} is read-only, so it is not replaced. "
                    f"Make it writable (chmod -R u+w {place}), or choose another `out`."
                )


def _difference(store: Store, request: Contents) -> str | None:
    graph, spectrum = request.graph, store.spectrum
    if store.fingerprint != graph.fingerprint:
        return f"of another graph ({store.summary()['name']})"
    if spectrum.operator != request.operator:
        return f"with operator {spectrum.operator}"
    if end_sizes(graph.nodes, spectrum.k) != end_sizes(graph.nodes, request.k):
        return f"with k={spectrum.k}"
    if spectrum.tol != request.tol:
        return f"with tolerance {spectrum.tol:g}"
    if not same_content(store.graph, graph):
        return "with other node ids, features, labels or splits"
    if store.graph.feature_names not in ((), graph.feature_names):  # `trainer predict` goes by them
        return "with other names of features"
    return None


def _stray_files(root: Place) -> set[str]:
    names = {
        name
        for name in root.files()
        if not name.startswith(f"{UPLOADS}/") and Path(name).name != ".DS_Store" and name != METADATA
    }
    with suppress(StoreError):
        if "staged" not in (attributes := read_attributes(root)):
            return names - attributes["files"].keys()
    # The manifest is damaged, from a newer release, or in the middle of replacing another.
    with suppress(FileNotFoundError, ValueError, LookupError, TypeError):
        names -= set(json.loads(root.read(METADATA))["attributes"]["files"])
    return {name for name in names if not LAYOUT.fullmatch(name)}
