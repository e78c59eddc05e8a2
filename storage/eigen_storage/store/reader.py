"""Opening a store."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from eigen_storage.errors import StoreError
from eigen_storage.records.graph import Graph
from eigen_storage.records.packing import unpack
from eigen_storage.records.spectrum import SIDES, Certificate, End, Side, Spectrum
from eigen_storage.store import manifest
from eigen_storage.store.arrays import MappedVectors, StoredArray
from eigen_storage.store.copies import LocalCopies
from eigen_storage.store.files import CheckedFiles
from eigen_storage.store.manifest import METADATA, Attributes, is_store, read_attributes
from eigen_storage.system.files.publishing import restore
from eigen_storage.system.places import Folder, Place, locate


@dataclass(frozen=True, eq=False)
class Store:
    """A graph and its spectrum on disk. Each is read, and checked, when it is first asked for."""

    path: Path | str
    """The folder or URL, as it was given."""
    _attributes: Attributes = field(repr=False)
    _files: CheckedFiles = field(repr=False)

    @property
    def address(self) -> str:
        """The absolute path or the URL, for `open_store` in another process or on another day."""
        return self._files.root.address

    @property
    def fingerprint(self) -> str:
        return self._attributes["fingerprint"]

    @property
    def provenance(self) -> dict[str, Any]:
        return self._attributes["provenance"]

    @cached_property
    def graph(self) -> Graph:
        if not (names := self._attributes["graph_arrays"]):
            raise StoreError(f"{self.path} is a cache entry. `eigen-service compute` makes a store of it.")
        arrays = {name: StoredArray(self._files, f"graph/{name}").read() for name in names}
        return unpack(arrays, self._attributes["graph"])

    @cached_property
    def spectrum(self) -> Spectrum:
        about = self._attributes
        return Spectrum.of(
            operator=about["operator"],
            k=about["k"],
            tol=about["tol"],
            ends={side: self._end(side) for side in SIDES if side in about["ends"]},
            certificate=Certificate(**about["certificate"]),
            solvers=tuple(about["solvers"]),
        )

    def check(self) -> None:
        """Read every file afresh, and raise a StoreError that names the first damaged one."""
        read_attributes(self._files.root)
        CheckedFiles(self._files.root, self._attributes).check(self._files.entries)

    def summary(self) -> dict[str, Any]:
        """What the store holds, for JSON. Reads neither the graph nor the vectors."""
        about = self._attributes
        listed = sum(entry["bytes"] for entry in self._files.entries.values())
        return {
            **about["graph"],
            **{key: about[key] for key in ("fingerprint", "operator", "k", "tol")},
            **{side: _describe(end) for side, end in self.spectrum.ends.items()},
            **{key: about[key] for key in ("certificate", "solvers", "format_version", "provenance")},
            "bytes": listed + len(self._files.root.read(METADATA)),
        }

    def _end(self, side: Side) -> End:
        return End(
            values=StoredArray(self._files, f"{side}/values").read(),
            vectors=MappedVectors(self._files, f"{side}/vectors"),
            residuals=StoredArray(self._files, f"{side}/residuals").read(),
            **self._attributes["ends"][side],
        )


def open_store(address: Path | str | Place) -> Store:
    """Check a store's metadata, and that every file is there at its full size.

    The files of a store at a URL are fetched into the user's cache folder as they are needed.
    """
    place = locate(address)
    if isinstance(place, Folder):
        restore(place.path)
    if not holds_anything(place):
        raise StoreError(f"There is no store at {place}. Make one with `eigen-service compute`.")
    if not is_store(place):
        raise StoreError(f"{place} is not an eigen-service store.")
    if isinstance(place, Folder):
        return read_store(Folder(place.path.absolute()), CheckedFiles, shown_as=place.path)
    return read_store(place, LocalCopies)


def read_store(root: Place, access: type[CheckedFiles] = CheckedFiles, shown_as: Path | None = None) -> Store:
    """Open what is known to be a store or a cache entry."""
    attributes = read_attributes(root)
    files = access(root, attributes)
    files.check_sizes()
    files.check(name for name in files.entries if name.endswith(METADATA))
    return Store(shown_as or str(root), attributes, files)


def holds_anything(place: Place) -> bool:
    """A first upload counts for nothing until its manifest is there."""
    if isinstance(place, Folder):
        return place.path.exists() and (not place.path.is_dir() or any(place.path.iterdir()))
    names = place.files()
    ours = [name for name in names if name.startswith(f"{manifest.UPLOADS}/")]
    if METADATA not in names and manifest.FIRST_UPLOAD in ours:
        ours += filter(manifest.LAYOUT.fullmatch, names)
    return len(ours) < len(names)


def _describe(end: End) -> dict[str, Any]:
    values = end.values.tolist()
    return {
        "count": len(values),
        "first": values[0] if values else None,
        "last": values[-1] if values else None,
        "next_value": end.next_value,
        "bound": end.bound,
        "worst_residual": float(end.residuals.max(initial=0)),
        "dtype": end.vectors.dtype.name,
    }
