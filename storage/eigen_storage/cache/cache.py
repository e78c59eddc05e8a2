"""Looking spectra up, and adding them."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from logging import getLogger
from pathlib import Path
from typing import Any, cast

from eigen_storage.cache import serving
from eigen_storage.cache.entries import Entry, entries_among, key_of
from eigen_storage.cache.room import DEFAULT_BOUND, check_disk, reserve
from eigen_storage.errors import RemoteError, StoreError, reason
from eigen_storage.records.graph import Graph, Operator
from eigen_storage.records.spectrum import SIDES, Sides, Spectrum
from eigen_storage.records.unit_form import UnitForm
from eigen_storage.store import MappedVectors, Store
from eigen_storage.store.builder import write_files
from eigen_storage.store.destination import graph_bytes
from eigen_storage.store.manifest import FORMAT_VERSION, Attributes, write_attributes
from eigen_storage.store.reader import read_store
from eigen_storage.system.files.folders import user_cache
from eigen_storage.system.files.owners import Owner
from eigen_storage.system.places import Folder, Place, locate
from eigen_storage.system.places.lease import lease

log = getLogger(__name__)

VERSION_FOLDER = f"spectra-v{FORMAT_VERSION}"
"""Releases with different formats share a cache without ever meeting each other's entries."""
LEASES = "leases"


@dataclass(frozen=True, eq=False)
class Found:
    """A spectrum whose files have passed their checksums, and stay readable if its entry is removed."""

    spectrum: Spectrum
    provenance: dict[str, Any]


@dataclass(frozen=True)
class Cache:
    """Every method raises OSError if the cache cannot be reached, or written to."""

    place: Place
    bound: int | None = None
    """The most bytes that it grows to. Only the cache that nobody chose has one."""

    def __str__(self) -> str:
        return str(self.place)

    @property
    def shelves(self) -> Place:
        return self.place / VERSION_FOLDER

    def find(
        self, graph: Graph, operator: Operator, k: int, tol: float, sides: Sides = SIDES
    ) -> Found | None:
        """The answer from the smallest entry that has it, so that later, larger ones do not change it."""
        for entry, store in self._ready(graph, operator, sides):
            with passing_over_faults(entry):
                if spectrum := serving.answer(
                    store.spectrum, k, tol, sides, UnitForm.of(graph, operator).scale
                ):
                    found = Found(_held(spectrum), store.provenance)
                    entry.record_hit(k)
                    return found
        return None

    def find_start(self, graph: Graph, operator: Operator, k: int, sides: Sides = SIDES) -> Found | None:
        """The most pairs, and then the most exact ones, that a solve for `k` could start from."""
        ready = self._ready(graph, operator, sides)
        for entry, store in sorted(
            ready, key=lambda pair: (-min(pair[1].spectrum.k, k), pair[1].spectrum.tol)
        ):
            with passing_over_faults(entry):
                return Found(_held(serving.starting_point(store.spectrum, k, sides)), store.provenance)
        return None

    def lease(
        self, graph: Graph, operator: Operator, k: int, tol: float, sides: Sides = SIDES
    ) -> AbstractContextManager[None]:
        """Wait until nobody else is solving this graph, or until an entry answers the request.

        That only saves work: `add` is safe without it.
        """
        return lease(
            self.shelves / key_of(graph.fingerprint, operator, sides) / LEASES,
            lambda holder: log.info("Waiting for %s, who is computing this graph's spectrum.", holder),
            lambda: any(
                serving.answer(store.spectrum, k, tol, sides, UnitForm.of(graph, operator).scale)
                for _, store in self._ready(graph, operator, sides)
            ),
        )

    def add(self, graph: Graph, spectrum: Spectrum, provenance: Mapping[str, Any]) -> Spectrum:
        """Publish a new entry, and return the same spectrum in the form that is cheapest to copy."""
        size = sum(
            math.prod(end.vectors.shape) * end.vectors.dtype.itemsize for end in spectrum.ends.values()
        )
        about = {"name": graph.name, "nodes": graph.nodes, "edges": graph.edges}

        def write(place: Place) -> Attributes:
            attributes = write_files(place, spectrum, {}, provenance)
            return {"fingerprint": graph.fingerprint, "graph": about, **attributes}

        key = key_of(graph.fingerprint, spectrum.operator, spectrum.sides)
        # The store is still to be written, perhaps to the same disk, and matters more.
        place = self.publish(key, write, size, 2 * size + graph_bytes(graph))
        if isinstance(place, Folder):
            with suppress(StoreError, OSError):  # it may have been pruned already
                return _held(read_store(place).spectrum)
        return spectrum

    def publish(self, key: str, write: Callable[[Place], Attributes], size: int, free: int) -> Place:
        """Make an entry of about `size` bytes, if the disk has `free` to spare. `write` makes its files, and
        returns its manifest."""
        if isinstance(self.place, Folder):
            check_disk(self.place.path, free)
        if self.bound is not None:
            reserve(self.shelves, size, self.bound)
        writer = Owner.new()
        place = self.shelves / key / str(writer)
        try:
            write_attributes(place, write(place))
        except RemoteError:
            raise  # a server that has just failed is not asked to clear up; `prune` will
        except BaseException:
            with suppress(OSError):
                Entry(self.shelves, key, writer, place.files()).remove()
            raise
        return place

    def _ready(self, graph: Graph, operator: Operator, sides: Sides) -> list[tuple[Entry, Store]]:
        """The graph's entries that hold these ends: the smallest first, and among equals the oldest."""
        ready = []
        for key in {key_of(graph.fingerprint, operator, held) for held in (sides, SIDES)}:
            for entry in entries_among((self.shelves / key).files(), self.shelves, key):
                if entry.is_ready:
                    with passing_over_faults(entry):
                        ready.append((entry, entry.open()))
        return sorted(ready, key=lambda pair: (pair[1].spectrum.k, pair[1].provenance["created"], pair[0].id))


def open_cache(address: Path | str | None = None) -> Cache:
    """The cache in a folder or at a URL. The default is the user's own. Nothing is read or made yet."""
    place = locate(user_cache() if address is None else address)
    if isinstance(place, Folder):
        place = Folder(place.path, shared_root=place.path)
    return Cache(place, DEFAULT_BOUND if address is None else None)


def _held(spectrum: Spectrum) -> Spectrum:
    for end in spectrum.ends.values():
        cast(MappedVectors, end.vectors).hold()
    return spectrum


@contextmanager
def passing_over_faults(entry: Entry) -> Iterator[None]:
    """One bad entry does not keep the others from being used."""
    try:
        yield
    except StoreError as error:
        if fault := entry.set_aside(error):
            log.warning("Cache entry %s is damaged (%s), so it is set aside.", entry.id, fault)
    except RemoteError:
        raise
    except OSError as error:
        log.warning("Cache entry %s cannot be read (%s).", entry.id, reason(error))
