"""Putting a store into an object store, where nothing can be swapped and the manifest decides.

A first store is uploaded to its place, and then gets its manifest. A replacement goes to a staging area, and
a manifest that points there makes it the store in one step. Its files are then copied to where plain Zarr
looks for them, and the pointer is dropped.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, suppress
from logging import getLogger

from eigen_storage.errors import RemoteError, StoreError
from eigen_storage.store import manifest
from eigen_storage.store.manifest import METADATA, Attributes, read_attributes, write_attributes
from eigen_storage.store.reader import holds_anything
from eigen_storage.system.files.owners import Owner
from eigen_storage.system.places import Bucket, Place
from eigen_storage.system.places.base import PARALLEL_TRANSFERS
from eigen_storage.system.places.lease import lease

log = getLogger(__name__)

LEASES = f"{manifest.UPLOADS}/leases"


def upload(bucket: Bucket, build: Callable[[Place], Attributes], may_replace: Callable[[], bool]) -> None:
    """Publish the files that `build` writes, if `may_replace` agrees once it is this writer's turn."""
    with _turn(bucket):
        if not may_replace():
            return
        if holds_anything(bucket):
            staged = f"{manifest.UPLOADS}/{Owner.new()}"
            attributes = build(bucket / staged) | {"staged": staged}
        else:
            bucket.touch(manifest.FIRST_UPLOAD)
            attributes = build(bucket)
        write_attributes(bucket, attributes)
        _settle(bucket, attributes)


def finish_interrupted(bucket: Bucket) -> None:
    """Go on where a writer was stopped. A user who may not write leaves that to one who may."""
    if any(_is_scratch(f"{manifest.UPLOADS}/{name}") for name in (bucket / manifest.UPLOADS).files()):
        with suppress(StoreError, RemoteError):
            read_attributes(bucket)  # without a store there is nothing to finish
            with _turn(bucket):
                _settle(bucket, read_attributes(bucket))


def check_writable(place: Place) -> None:
    probe = f"{manifest.UPLOADS}/{Owner.new()}"
    place.touch(probe)
    place.remove([probe])


def _turn(bucket: Bucket) -> AbstractContextManager[None]:
    return lease(bucket / LEASES, lambda holder: log.info("Waiting for %s, who writes %s.", holder, bucket))


def _settle(bucket: Bucket, attributes: Attributes) -> None:
    """Every step can be repeated, and leaves a store that `open_store` reads."""
    files = attributes["files"]
    staged = attributes.pop("staged", None)
    if staged:
        with ThreadPoolExecutor(PARALLEL_TRANSFERS) as pool:
            list(pool.map(lambda name: bucket.copy(f"{staged}/{name}", name), files))
    present = bucket.files()
    if staged or manifest.FIRST_UPLOAD in present:  # then the writer found no user's file here
        bucket.remove(filter(manifest.LAYOUT.fullmatch, present.keys() - {METADATA, *files}))
    if staged:
        write_attributes(bucket, attributes)
    bucket.remove(filter(_is_scratch, present))


def _is_scratch(name: str) -> bool:
    return name.startswith(f"{manifest.UPLOADS}/") and not name.startswith(LEASES)
