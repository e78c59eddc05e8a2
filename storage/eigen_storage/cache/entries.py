"""What a cache's files say about its entries.

An entry is a store without the graph, or a collection's bundle, under a name that is never used again. It
exists from the moment its manifest is written, last, until the moment its manifest is removed, first. In
between it never changes.
"""

import re
import secrets
import time
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from eigen_storage.errors import DamagedError, StoreError
from eigen_storage.records.graph import Operator
from eigen_storage.records.spectrum import SIDES, Sides
from eigen_storage.store.files import CheckedFiles
from eigen_storage.store.manifest import LAYOUT, METADATA, Attributes, read_attributes
from eigen_storage.store.reader import Store, read_store
from eigen_storage.system.files.outputs import PARTIAL
from eigen_storage.system.files.owners import ABANDONED_AFTER_SECONDS, Owner
from eigen_storage.system.places import FileInfo, Place

SET_ASIDE = "set-aside"
REMOVING = "removing"
HIT = re.compile(r"hits/(\d+)\.[0-9a-f]{8}")
ARRAY = r"arrays/[a-z_]+\.\d+"
OWN_FILE = re.compile(rf"({LAYOUT.pattern}|{SET_ASIDE}|{REMOVING}|{HIT.pattern}|{ARRAY})({PARTIAL})?")
EACH = "-each"
"""Ends the key of a collection, so that releases that know only single graphs pass over it."""
KEY = re.compile(rf"[0-9a-f]{{32}}-[a-z]+(-top|-bottom)?({EACH})?")

State = Literal["ready", "damaged", "writing", "abandoned"]


def key_of(fingerprint: str, operator: Operator, sides: Sides = SIDES) -> str:
    """A single end has a key of its own, which releases that expect both ends pass over."""
    return "-".join([fingerprint[:32], operator, *(() if sides == SIDES else sides)])


@dataclass(frozen=True, eq=False)
class Entry:
    shelves: Place
    key: str
    """Names the shelf that holds all entries for one graph, operator and choice of ends."""
    writer: Owner
    files: Mapping[str, FileInfo]
    """Only those that the cache itself makes."""

    @property
    def id(self) -> str:
        return self.writer.token

    @property
    def place(self) -> Place:
        return self.shelves / self.key / str(self.writer)

    @property
    def bytes(self) -> int:
        return sum(info.size for info in self.files.values())

    @property
    def last_used(self) -> float:
        return max(info.modified for info in self.files.values())

    @property
    def hits(self) -> list[int]:
        """The k of each request that this entry answered."""
        return [int(match[1]) for match in map(HIT.fullmatch, self.files) if match]

    @property
    def is_ready(self) -> bool:
        return METADATA in self.files and not self.files.keys() & {SET_ASIDE, REMOVING}

    def state(self) -> State:
        if REMOVING in self.files:
            return "abandoned"
        if SET_ASIDE in self.files:
            return "damaged"
        if METADATA in self.files:
            return "ready"
        gone = self.writer.is_gone(time.time() - self.last_used, ABANDONED_AFTER_SECONDS)
        # The writer may have finished since the files were listed.
        return "abandoned" if gone and not self.exists() else "writing"

    def exists(self) -> bool:
        with suppress(FileNotFoundError):
            self.place.read(METADATA)
            return True
        return False

    def attributes(self) -> Attributes | None:
        """None if the manifest is absent or cannot be trusted."""
        with suppress(StoreError, PermissionError):
            return read_attributes(self.place)
        return None

    def open(self) -> Store:
        store = read_store(self.place)
        if key_of(store.fingerprint, store.spectrum.operator, store.spectrum.sides) != self.key:
            raise StoreError("it belongs to another graph or operator")
        return store

    def open_bundle(self) -> tuple[Attributes, CheckedFiles]:
        """The manifest and the files of a collection's entry."""
        about = read_attributes(self.place)
        if key_of(about["fingerprint"], about["operator"], tuple(about["ends"])) + EACH != self.key:
            raise StoreError("it belongs to other graphs or another operator")
        return about, CheckedFiles(self.place, about)

    def check(self) -> None:
        """Hash every file, and raise a StoreError that names the first damaged one."""
        if self.key.endswith(EACH):
            _, files = self.open_bundle()
            files.check(files.entries)
        else:
            self.open().check()

    def record_hit(self, k: int) -> None:
        """A file of its own for each hit, so that no two users ever write to the same one."""
        with suppress(OSError):  # a read-only cache still serves
            self.place.touch(f"hits/{k}.{secrets.token_hex(4)}")

    def set_aside(self, error: StoreError) -> str | None:
        """Keep the entry from being served, and say what is wrong. None if it has just been removed."""
        if not self.exists():
            return None
        fault = error.fault if isinstance(error, DamagedError) else str(error).rstrip(".")
        with suppress(OSError):  # in a read-only cache each reader finds the damage again
            self.place.write(SET_ASIDE, fault.encode())
        return fault

    def remove(self) -> None:
        """The manifest goes first, whether or not it was there when the files were listed."""
        with suppress(OSError):  # it only tells a later `prune` to finish the job, and the disk may be full
            self.place.touch(REMOVING)
        names = (METADATA, *(self.files.keys() - {METADATA, REMOVING}), REMOVING)
        self.shelves.remove(f"{self.key}/{self.writer}/{name}" for name in names)


def entries_among(files: Mapping[str, FileInfo], shelves: Place, key: str) -> list[Entry]:
    """The entries that a listing of a shelf shows. Files of any other name are passed over."""
    grouped: dict[Owner, dict[str, FileInfo]] = defaultdict(dict)
    for path, info in files.items():
        folder, _, name = path.partition("/")
        if (writer := Owner.parse(folder)) and OWN_FILE.fullmatch(name):
            grouped[writer][name] = info
    return [Entry(shelves, key, writer, own) for writer, own in grouped.items()]
