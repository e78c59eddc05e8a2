"""Whether a store may be written at a path, decided before any time is spent on solving."""

import json
import os
import re
import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from storage.errors import ResourceError, StoreError
from storage.graph import Graph, Operator
from storage.packing import pack, same_content
from storage.publishing import tidy
from storage.spectrum import end_sizes
from storage.store.manifest import METADATA, is_store
from storage.store.reader import Store, open_store

# Tells a store's own files from a user's when the manifest is too damaged to do so.
LAYOUT = re.compile(
    r"((top|bottom)/((values|vectors|residuals)/)?"
    r"|graph/((ids|labels)/|(adjacency|features)/((data|indices|indptr)/)?|splits/((train|val|test)/)?)?)?"
    r"(zarr\.json|c(/\d+)+|\.DS_Store)"
)
FLOAT32_TOL = 1e-6


@dataclass(frozen=True)
class Request:
    """What a store is to hold."""

    graph: Graph
    operator: Operator
    k: int
    tol: float


def check_destination(
    path: Path | str, graph: Graph, *, operator: Operator, k: int, tol: float, overwrite: bool
) -> Store | None:
    """The store at `path` if it already answers the request, or None if one can be written there."""
    path, request = Path(path), Request(graph, operator, k, tol)
    store = finished_store(path, request, overwrite)
    if store is None:
        check_room(path, request)
    return store


def finished_store(path: Path, request: Request, overwrite: bool) -> Store | None:
    """The intact store that answers the request, None if `path` is free to use, and otherwise an error."""
    tidy(path)
    if not path.exists() or (path.is_dir() and not any(path.iterdir())):
        return None
    if not is_store(path):
        raise StoreError(f"{path} exists and is not a store, so it is never replaced. Choose another --out.")
    if overwrite:
        if stray := _stray_file(path):
            raise StoreError(
                f"{stray} is not part of the store and would be lost with it. Move it out first."
            )
        return None
    store = open_store(path)
    if difference := _difference(store, request):
        raise StoreError(f"{path} holds a store {difference}. Pass --overwrite or choose another --out.")
    store.check()
    return store


def check_room(path: Path, request: Request) -> None:
    """Raise unless a store can be built beside `path` and moved there. An old one stays until then."""
    target = path.resolve()
    if target.is_mount() or target == Path.cwd():
        raise StoreError(f"The folder {target} cannot be swapped for a store. Try --out {path / 'eig.zarr'}.")
    parent = next(folder for folder in target.parents if folder.exists())
    if not parent.is_dir() or not os.access(parent, os.W_OK | os.X_OK):
        raise StoreError(f"Cannot write {path}: {parent} is not a writable folder. Choose another --out.")
    graph = request.graph
    entries = graph.nodes * sum(end_sizes(graph.nodes, request.k).values())
    needed = entries * (4 if request.tol >= FLOAT32_TOL else 8) + sum(a.nbytes for a in pack(graph).values())
    if needed > (free := shutil.disk_usage(parent).free):
        raise ResourceError(
            f"The store needs about {needed / 1e6:,.0f} MB of disk, and {parent} has "
            f"{free / 1e6:,.0f} MB free. Lower --k, free some space or choose another --out."
        )


def _difference(store: Store, request: Request) -> str | None:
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
    return None


def _stray_file(root: Path) -> Path | None:
    listed: set[str] = set()
    with suppress(OSError, ValueError, LookupError, TypeError):  # a newer release may have further arrays
        listed = set(json.loads((root / METADATA).read_bytes())["attributes"]["files"])
    for file in root.rglob("*"):
        name = file.relative_to(root).as_posix()
        if (file.is_symlink() or not file.is_dir()) and name not in listed and not LAYOUT.fullmatch(name):
            return file
    return None
