"""Opening a store."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from storage.errors import StoreError
from storage.graph import Graph
from storage.packing import unpack
from storage.publishing import restore
from storage.spectrum import SIDES, Certificate, End, Side, Spectrum
from storage.store.arrays import MappedVectors, StoredArray
from storage.store.manifest import METADATA, CheckedFiles, read_attributes


@dataclass(frozen=True, eq=False)
class Store:
    """A graph and its spectrum on disk. Each is read, and checked, when it is first asked for."""

    path: Path
    _attributes: dict[str, Any] = field(repr=False)
    _files: CheckedFiles = field(repr=False)

    @property
    def fingerprint(self) -> str:
        return self._attributes["fingerprint"]

    @property
    def provenance(self) -> dict[str, Any]:
        return self._attributes["provenance"]

    @cached_property
    def graph(self) -> Graph:
        names = self._attributes["graph_arrays"]
        arrays = {name: StoredArray(self._files, f"graph/{name}").read() for name in names}
        return unpack(arrays, self._attributes["graph"])

    @cached_property
    def spectrum(self) -> Spectrum:
        about = self._attributes
        return Spectrum(
            operator=about["operator"],
            k=about["k"],
            tol=about["tol"],
            top=self._end("top"),
            bottom=self._end("bottom"),
            certificate=Certificate(**about["certificate"]),
            solvers=tuple(about["solvers"]),
        )

    def check(self) -> None:
        """Read every file afresh, and raise a StoreError that names the first damaged one."""
        read_attributes(self._files.root)
        self._files.check_contents()

    def summary(self) -> dict[str, Any]:
        """What the store holds, for JSON. Reads neither the graph nor the vectors."""
        about = self._attributes
        listed = sum(entry["bytes"] for entry in self._files.entries.values())
        return {
            **about["graph"],
            **{key: about[key] for key in ("fingerprint", "operator", "k", "tol")},
            **{side: _describe(self.spectrum.ends[side]) for side in SIDES},
            **{key: about[key] for key in ("certificate", "solvers", "format_version", "provenance")},
            "bytes": listed + (self._files.root / METADATA).stat().st_size,
        }

    def _end(self, side: Side) -> End:
        return End(
            values=StoredArray(self._files, f"{side}/values").read(),
            vectors=MappedVectors(self._files, f"{side}/vectors"),
            residuals=StoredArray(self._files, f"{side}/residuals").read(),
            **self._attributes["ends"][side],
        )


def open_store(path: Path | str) -> Store:
    """Check a store's metadata, and that every file is there at its full size."""
    path = Path(path)
    restore(path)
    if not path.exists():
        raise StoreError(f"There is no store at {path}. Make one with `eigen-service compute`.")
    attributes = read_attributes(path)
    files = CheckedFiles(path, attributes["files"])
    files.check_sizes()
    for name in files.entries:
        if name.endswith(METADATA):
            files.map(name)
    return Store(path, attributes, files)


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
