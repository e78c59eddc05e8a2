"""The spectra of a whole collection as one entry: a manifest, and named arrays as raw bytes."""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from logging import getLogger
from typing import Any

import numpy as np

from eigen_storage.cache.cache import LEASES, Cache, passing_over_faults
from eigen_storage.cache.entries import EACH, Entry, entries_among, key_of
from eigen_storage.records.graph import Operator
from eigen_storage.records.spectrum import Sides
from eigen_storage.store.builder import environment
from eigen_storage.store.manifest import Attributes, file_entry
from eigen_storage.system.places import Place
from eigen_storage.system.places.lease import lease

log = getLogger(__name__)

FILE_BYTES = 2**26


@dataclass(frozen=True)
class Bundle:
    """One request for a collection. Only the same request is served from its entry."""

    cache: Cache
    fingerprint: str
    operator: Operator
    k: int
    tol: float
    sides: Sides

    @property
    def key(self) -> str:
        return key_of(self.fingerprint, self.operator, self.sides) + EACH

    def find(self) -> dict[str, np.ndarray] | None:
        """Copies of the arrays, which have passed their checksums."""
        for entry in self._ready():
            with passing_over_faults(entry):
                about, files = entry.open_bundle()
                arrays = {}
                for name, (dtype, shape) in about["arrays"].items():
                    arrays[name] = np.empty(shape, dtype)
                    for file, part in _parts(name, arrays[name]):
                        part[:] = files.map(file)
                entry.record_hit(self.k)
                return arrays
        return None

    def lease(self) -> AbstractContextManager[None]:
        """Wait until nobody else is solving this collection, or until an entry answers the request."""
        return lease(
            self.cache.shelves / self.key / LEASES,
            lambda holder: log.info("Waiting for %s, who is computing these graphs' spectra.", holder),
            lambda: bool(self._ready()),
        )

    def add(self, arrays: Mapping[str, np.ndarray], about: Attributes, provenance: Mapping[str, Any]) -> None:
        """`about` has the name that the entry is listed by, and its nodes and edges."""

        def write(place: Place) -> Attributes:
            files = {}
            for name, array in arrays.items():
                for file, part in _parts(name, array):
                    place.write(file, part.data)
                    files[file] = file_entry(part.data)
            return {
                **{name: getattr(self, name) for name in ("fingerprint", "operator", "k", "tol")},
                "graph": about,
                "ends": self.sides,
                "arrays": {name: (array.dtype.str, array.shape) for name, array in arrays.items()},
                "provenance": {**environment(), **provenance},
                "files": files,
            }

        size = sum(array.nbytes for array in arrays.values())
        self.cache.publish(self.key, write, size, size)

    def _ready(self) -> list[Entry]:
        shelves, ready = self.cache.shelves, []
        for entry in entries_among((shelves / self.key).files(), shelves, self.key):
            if entry.is_ready:
                with passing_over_faults(entry):
                    about, _ = entry.open_bundle()
                    if (about["k"], about["tol"]) == (self.k, self.tol):
                        ready.append((about["provenance"]["created"], entry.id, entry))
        return [entry for *_, entry in sorted(ready, key=lambda row: row[:2])]


def _parts(name: str, array: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    content = array.reshape(-1).view(np.uint8)
    for number, first in enumerate(range(0, len(content), FILE_BYTES)):
        yield f"arrays/{name}.{number}", content[first : first + FILE_BYTES]
