"""Faults at random moments, each followed by checks and a recovery. Any failed check raises.

`test_faults.py` runs a few of each kind, and `benchmarks/cache_faults.py` many.
"""

import json
import logging
import multiprocessing
import os
import random
import signal
import sys
import threading
import time
from collections import Counter
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from unittest import mock

from eigen_service.jobs import job
from eigen_service.pipeline import solving as pipeline
from eigen_service.request import Request
from eigen_storage.cache import Cache, open_cache, upkeep
from eigen_storage.errors import EigenError
from eigen_storage.store import open_store, write_store
from eigen_storage.system.places import Bucket, Folder
from tests.storage.cache.examples import ask, assert_right, assert_right_store, cut, delete, flip, large_graph

OLD_K, NEW_K = 12, 32
PHASES = {
    "compute": (pipeline, "solve"),
    "publish entry": (Cache, "add"),
    "publish store": (job, "write_store"),
    "prune": (upkeep, "remove"),
}
FULL_DISK_COMMAND = [
    *("unshare", "--map-root-user", "--mount", "sh", "-c"),
    'mkdir "$1/disk" && mount -t tmpfs -o size=4m none "$1/disk" '
    '&& "$0" -m tests.storage.cache.campaign "$1" "$2"',
    sys.executable,
]
"""Takes a folder and a count. The small disk exists only for that command."""


@cache
def old_spectrum():
    return ask(None, OLD_K, large_graph()).spectrum


@dataclass(frozen=True)
class Site:
    """A cache, and a store that each job is to replace with a larger one."""

    cache_address: str
    out: str

    @property
    def cache(self):
        return open_cache(self.cache_address)

    def prepare(self, entries):
        self.prune(max_bytes=0)
        for _ in range(entries):
            self.cache.add(large_graph(), old_spectrum(), {"solve_seconds": 1})
        write_store(self.out, large_graph(), old_spectrum(), provenance={}, overwrite=True)

    def compute(self):
        return job.run(job.Job(large_graph, Request(NEW_K), self.out, True, self.cache_address)).cache

    def prune(self, **limits):
        list(upkeep.remove(upkeep.to_prune(self.cache, **limits)))
        upkeep.drop_expired_leases(self.cache)

    def check(self):
        """The store is the old one or the new one, and every entry that can be seen is whole and right."""
        k = open_store(self.out).spectrum.k
        assert k in (OLD_K, NEW_K)
        assert_right_store(self.out, k, large_graph())
        for entry in upkeep.entries(self.cache):
            if entry.is_ready:
                spectrum = entry.open().spectrum
                assert_right(spectrum, spectrum.k, large_graph())
        return "old store" if k == OLD_K else "new store"

    def recover(self):
        status = self.compute()
        assert self.check() == "new store"
        return status


def kills(site, count, rng, phases=tuple(PHASES)):
    """SIGKILL at a uniformly random moment of each phase in turn. Only kills inside the phase count."""
    seconds, tally = {}, Counter()
    while (done := tally.total()) < count:
        phase = phases[done % len(phases)]
        site.prepare(entries=3 if phase == "prune" else rng.randrange(2))
        delay = rng.uniform(0, seconds[phase]) if phase in seconds else None
        if (took := _run_victim(site, phase, delay)) is not None:
            seconds[phase] = took
            continue
        tally[f"kill -9 in {phase}: {site.check()}"] += 1
        site.recover()
        site.prune(max_bytes=0)
        left = site.cache.place.files()
        assert not left, left
    return tally


def damage(site, count, rng):
    tally = Counter()
    site.prepare(entries=0)
    site.recover()
    for _ in range(count):
        (entry,) = upkeep.entries(site.cache)
        harm = rng.choice([flip, cut, delete])
        harm(entry.place, rng.choice(sorted(name for name in entry.files if "/c/" in name)))
        assert site.recover() == "miss"
        assert [finding.why for finding in upkeep.to_prune(site.cache)] == ["damaged"]
        site.prune()
        tally[f"{harm.__name__} a chunk: set aside and recomputed"] += 1
    return tally


def full_disks(folder, count, rng):
    """`folder/disk` is a small file system, which fills up in the middle of the cache's or store's write."""
    disk, tally = folder / "disk", Counter()

    def fill():
        with suppress(OSError), (disk / "filler").open("wb", buffering=0) as file:
            while True:
                file.write(bytes(4096))

    for number in range(count):
        places = (disk, folder) if number % 2 else (folder, disk)
        site = Site(str(places[0] / "cache"), str(places[1] / "eig.zarr"))
        site.prepare(entries=0)
        with _fault_at_a_write(Folder, str(disk), rng, fill):
            outcome = _compute_through_fault(site, under_store=places[1] == disk)
        assert site.check() == outcome
        assert not list(disk.rglob("*.partial"))
        (disk / "filler").unlink()
        assert site.recover() == ("miss" if places[0] == disk else "hit")
        tally[f"disk full under the {'cache' if places[0] == disk else 'store'}: {outcome}"] += 1
    return tally


def outages(server, folder, count, rng):
    """The S3 server is killed in the middle of the cache's or the store's upload."""
    tally = Counter()
    for number in range(count):
        places = (server.new_url(), folder) if number % 2 else (folder, server.new_url())
        site = Site(f"{places[0]}/cache", f"{places[1]}/eig.zarr")
        site.prepare(entries=0)
        with _fault_at_a_write(Bucket, "s3://", rng, server.kill):
            outcome = _compute_through_fault(site, under_store=places[0] == folder)
        server.start()
        assert site.check() == outcome
        # This process could not withdraw its claim, and unlike a command it lives on.
        with mock.patch("eigen_storage.system.places.lease.EXPIRY_SECONDS", 1):
            assert site.recover() == ("hit" if places[0] == folder else "miss")
        tally[f"server killed under the {'store' if places[0] == folder else 'cache'}: {outcome}"] += 1
    return tally


def _compute_through_fault(site, under_store):
    """A fault under the cache costs nothing. One under the store is an error, and leaves the old store."""
    try:
        site.compute()
    except EigenError:
        assert under_store
        return "old store"
    assert not under_store
    return "new store"


@contextmanager
def _fault_at_a_write(kind, prefix, rng, fault):
    """Before one of the first writes with content, of which every entry and store has more than a dozen."""
    write, countdown, lock = kind.write, [rng.randrange(1, 13)], threading.Lock()

    def write_after_fault(self, name, content, source=None):
        with lock:
            if self.address.startswith(prefix) and len(content):
                countdown[0] -= 1
                if countdown[0] == 0:
                    fault()
        write(self, name, content, source)

    with mock.patch.object(kind, "write", write_after_fault):
        yield
    assert countdown[0] <= 0


def _run_victim(site, phase, delay):
    """None if it was killed inside the phase, and otherwise how long the phase took."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__, "zarr", "s3fs", "dask.delayed"])
    ours, theirs = context.Pipe(duplex=False)
    victim = context.Process(target=_victim, args=(site, phase, theirs, dict(os.environ)))
    victim.start()
    theirs.close()
    started = ours.recv()
    if delay is not None:
        time.sleep(delay)
        victim.kill()
    victim.join()
    with ours, suppress(EOFError):
        return ours.recv() - started
    assert victim.exitcode == -signal.SIGKILL
    return None


def _victim(site, phase, pipe, environment):
    os.environ.update(environment)
    owner, name = PHASES[phase]
    function = getattr(owner, name)

    def announced(*arguments, **options):
        pipe.send(time.monotonic())
        result = function(*arguments, **options)
        result = list(result) if phase == "prune" else result
        pipe.send(time.monotonic())
        return result

    setattr(owner, name, announced)
    if phase == "prune":
        site.prune(max_bytes=0)
    else:
        site.compute()


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    print(json.dumps(full_disks(Path(sys.argv[1]), int(sys.argv[2]), random.Random(0))))
