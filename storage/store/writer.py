"""Writing a store."""

import errno
import getpass
import os
import platform
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np

from storage.errors import ResourceError, StoreError
from storage.graph import Graph
from storage.packing import describe, pack
from storage.publishing import publishing
from storage.spectrum import Spectrum
from storage.store.chunks import Grid
from storage.store.destination import Request, check_room, finished_store
from storage.store.manifest import FORMAT, METADATA, file_entry, seal


def write_store(
    path: Path | str, graph: Graph, spectrum: Spectrum, *, provenance: Mapping[str, Any], overwrite: bool
) -> None:
    """Publish a store at `path`, which holds the old store or the new one whatever happens meanwhile.

    The checks of `check_destination` are made again, since a solve takes long enough for `path` to change.
    """
    path = Path(path)
    request = Request(graph, spectrum.operator, spectrum.k, spectrum.tol)
    if finished_store(path, request, overwrite):
        return
    check_room(path, request)
    try:
        with publishing(path, may_replace=lambda: not finished_store(path, request, overwrite)) as folder:
            _write(folder, graph, spectrum, {**_environment(), **provenance})
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        remedy = "Free some space or choose another --out." if full else "Choose another --out."
        kind = ResourceError if full else StoreError
        raise kind(f"Could not write {path}: {error.strerror or error}. {remedy}") from error


def _write(folder: Path, graph: Graph, spectrum: Spectrum, provenance: dict[str, Any]) -> None:
    builder = _Builder(folder)
    for side, end in spectrum.ends.items():
        builder.add(f"{side}/values", end.values)
        builder.add(f"{side}/residuals", end.residuals)
        builder.add(f"{side}/vectors", end.vectors, Grid.for_vectors(end.vectors.shape))
        builder.root[side].update_attributes({"format": FORMAT})
    arrays = pack(graph)
    for name, array in arrays.items():
        builder.add(f"graph/{name}", array)
    builder.finish(
        operator=spectrum.operator,
        k=spectrum.k,
        tol=spectrum.tol,
        ends={
            side: {"bound": end.bound, "next_value": end.next_value} for side, end in spectrum.ends.items()
        },
        certificate=asdict(spectrum.certificate),
        solvers=spectrum.solvers,
        fingerprint=graph.fingerprint,
        graph=describe(graph),
        graph_arrays=list(arrays),
        provenance=provenance,
    )


class _Builder:
    """Zarr writes the metadata. The chunks are written here, so that each is hashed on its way out."""

    def __init__(self, folder: Path) -> None:
        import zarr

        self.folder = folder
        self.root = zarr.create_group(folder, zarr_format=3)
        self.files: dict[str, dict[str, Any]] = {}

    def add(self, name: str, array: Any, grid: Grid | None = None) -> None:
        """Write an array, or anything that is sliced like one, reading one chunk of it at a time."""
        grid = grid or Grid.for_whole_reads(array.shape)
        text = array.dtype.kind in "OTU"
        dtype = str if text else array.dtype.newbyteorder("<")
        shape, chunks = tuple(map(int, grid.shape)), grid.chunk
        self.root.create_array(name, shape=shape, chunks=chunks, dtype=dtype, filters=None, compressors=None)
        for key, in_array, in_chunk in grid.cover():
            chunk = array[in_array]
            if chunk.shape != grid.chunk:
                chunk, part = np.zeros(grid.chunk, chunk.dtype), chunk
                chunk[in_chunk] = part
            self._put(f"{name}/{key}", _encode_text(chunk) if text else np.ascontiguousarray(chunk, dtype))

    def finish(self, **attributes: Any) -> None:
        for file in sorted(self.folder.glob(f"*/**/{METADATA}")):
            self.files[file.relative_to(self.folder).as_posix()] = file_entry(file.read_bytes())
        self.root.update_attributes(seal({**attributes, "files": self.files}))

    def _put(self, name: str, content: Any) -> None:
        self.files[name] = file_entry(content)
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        with (self.folder / name).open("wb") as file:
            file.write(content)
            if hasattr(os, "posix_fadvise"):
                # On dirty pages this starts the write-back, so the disk works while the next chunk is made.
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def _encode_text(chunk: np.ndarray) -> bytes:
    from numcodecs import VLenUTF8

    return bytes(VLenUTF8().encode(chunk.astype(object)))


def _environment() -> dict[str, Any]:
    from importlib.metadata import PackageNotFoundError, version

    versions = {"python": platform.python_version()}
    for package in ("eigen-service", "numpy", "scipy", "zarr"):
        with suppress(PackageNotFoundError):
            versions[package] = version(package)
    about = {"created": datetime.now(UTC).isoformat(timespec="seconds"), "host": platform.node()}
    with suppress(KeyError, OSError):  # a container's user may have no name
        about["user"] = getpass.getuser()
    return {**about, "versions": versions}
