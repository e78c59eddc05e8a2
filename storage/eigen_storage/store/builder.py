"""The files of a store or cache entry, all but its manifest."""

import platform
from collections import deque
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np

from eigen_storage.records.packing import SPLIT_PARTS
from eigen_storage.records.spectrum import SIDES, Spectrum
from eigen_storage.store.arrays import MappedVectors
from eigen_storage.store.chunks import Grid
from eigen_storage.store.manifest import FORMAT, METADATA, Attributes, file_entry
from eigen_storage.system.files.owners import user_name
from eigen_storage.system.places import Place
from eigen_storage.system.places.base import PARALLEL_TRANSFERS

DIMENSIONS: dict[str, tuple[str, ...]] = {
    "vectors": ("node", "pair"),
    "features": ("node", "feature"),
    "class_names": ("class",),
    "indptr": ("offset",),
    **dict.fromkeys(("values", "residuals"), ("pair",)),
    **dict.fromkeys(("ids", "labels"), ("node",)),
    **dict.fromkeys(("data", "indices"), ("entry",)),
    **dict.fromkeys(SPLIT_PARTS, ("split", "node")),
}


@dataclass(frozen=True)
class _File:
    name: str
    content: bytes | memoryview
    entry: dict[str, Any] | None = None
    """Its size and hash, where they are known already."""
    source: Path | None = None


def write_files(
    root: Place, spectrum: Spectrum, graph_arrays: Mapping[str, np.ndarray], provenance: Mapping[str, Any]
) -> Attributes:
    """Write every array, holding a few chunks at a time. Returns what the manifest is to say of them."""
    arrays: dict[str, tuple[Any, Grid]] = {}
    for side, end in spectrum.ends.items():
        arrays[f"{side}/vectors"] = end.vectors, Grid.for_vectors(end.vectors.shape)
        for name, array in (("values", end.values), ("residuals", end.residuals)):
            arrays[f"{side}/{name}"] = array, Grid.for_whole_reads(array.shape)
    for name, array in graph_arrays.items():
        arrays[f"graph/{name}"] = array, Grid.for_whole_reads(array.shape)
    ends = {side: {"bound": end.bound, "next_value": end.next_value} for side, end in spectrum.ends.items()}
    return {
        "operator": spectrum.operator,
        "k": spectrum.k,
        "tol": spectrum.tol,
        "ends": ends,
        "certificate": asdict(spectrum.certificate),
        "solvers": spectrum.solvers,
        "graph_arrays": list(graph_arrays),
        "provenance": {**environment(), **provenance},
        "files": _write_all(root, _files(arrays)),
    }


def _write_all(root: Place, files: Iterator[_File]) -> dict[str, dict[str, Any]]:
    """Files are made in this thread, since a solver's vectors need not be safe to read from several."""
    entries = {}
    pending: deque[Future] = deque()
    with ThreadPoolExecutor(PARALLEL_TRANSFERS) as pool:
        for file in files:
            entries[file.name] = file.entry or file_entry(file.content)
            pending.append(pool.submit(root.write, file.name, file.content, file.source))
            if len(pending) > PARALLEL_TRANSFERS:
                pending.popleft().result()
    for write in pending:
        write.result()
    return entries


def _files(arrays: Mapping[str, tuple[Any, Grid]]) -> Iterator[_File]:
    for name, (array, grid) in arrays.items():
        copied = isinstance(array, MappedVectors) and array.is_stored_as(grid)
        yield from (_copied_chunks if copied else _new_chunks)(name, array, grid)
    yield from _metadata(arrays)


def _copied_chunks(name: str, vectors: MappedVectors, grid: Grid) -> Iterator[_File]:
    files = vectors.files
    for key, _, _ in grid.cover():
        old = f"{vectors.name}/{key}"
        yield _File(f"{name}/{key}", files.map(old).data, files.entries[old], files.original(old))


def _new_chunks(name: str, array: Any, grid: Grid) -> Iterator[_File]:
    for key, in_array, in_chunk in grid.cover():
        chunk = array[in_array]
        if chunk.shape != grid.chunk:
            chunk, part = np.zeros(grid.chunk, chunk.dtype), chunk
            chunk[in_chunk] = part
        if (dtype := _stored_type(array)) is str:
            from numcodecs import VLenUTF8

            yield _File(f"{name}/{key}", bytes(VLenUTF8().encode(chunk.astype(object))))
        else:
            yield _File(f"{name}/{key}", np.ascontiguousarray(chunk, dtype).data)


def _metadata(arrays: Mapping[str, tuple[Any, Grid]]) -> Iterator[_File]:
    """Zarr describes the arrays and groups. It does not write the chunks, which are hashed on the way out."""
    import zarr

    documents: dict[str, Any] = {}
    root = zarr.create_group(zarr.storage.MemoryStore(documents), zarr_format=3)
    for side in SIDES:
        root.create_group(side, attributes={"format": FORMAT})
    for name, (array, grid) in arrays.items():
        shape, dtype = tuple(map(int, grid.shape)), _stored_type(array)
        root.create_array(
            name,
            shape=shape,
            chunks=grid.chunk,
            dtype=dtype,
            filters=None,
            compressors=None,
            dimension_names=_dimensions(name, len(shape)),
        )
    for name in sorted(documents.keys() - {METADATA}):
        yield _File(name, documents[name].to_bytes())


def _dimensions(name: str, count: int) -> tuple[str, ...]:
    """xarray opens nothing without them. Arrays of one group that share a name must agree in its length."""
    last = name.rpartition("/")[2]
    return DIMENSIONS.get(last) or tuple(f"{last}_{axis}" for axis in range(count))


def _stored_type(array: Any) -> Any:
    return str if array.dtype.kind in "OTU" else array.dtype.newbyteorder("<")


def environment() -> dict[str, Any]:
    """Who is writing, where, when and with what."""
    from importlib.metadata import PackageNotFoundError, version

    versions = {"python": platform.python_version()}
    for package in ("eigen-service", "numpy", "scipy", "zarr"):
        with suppress(PackageNotFoundError):
            versions[package] = version(package)
    created = datetime.now(UTC).isoformat(timespec="seconds")
    return {"created": created, "host": platform.node(), "user": user_name(), "versions": versions}
