"""Leases on both back ends."""

import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from eigen_storage.cache.entries import key_of
from eigen_storage.system.places import lease as leases
from eigen_storage.system.places import locate
from eigen_storage.system.places.lease import lease
from tests.programs import running, wait_until
from tests.storage.cache.examples import GRAPH, ask

HOLDER = """
import ctypes, sys
from eigen_storage.system.places import lease, locate
lease.RENEW_SECONDS = 0.1
with lease.lease(locate(sys.argv[1]), print):
    print("held", flush=True)
    ctypes.PyDLL(None).sleep(60)  # keeps the interpreter lock, as SLEPc does
"""


def take(place, on_wait):
    with lease(place, on_wait):
        return True


def test_contenders_take_turns(address):
    place, inside, gate = locate(address), [], threading.Barrier(6)

    def contend(number):
        gate.wait()
        with lease(place, lambda _: None):
            inside.append(number)
            time.sleep(0.02)
            return inside.pop() == number and not inside

    with ThreadPoolExecutor(6) as pool:
        assert all(pool.map(contend, range(6)))
    assert not place.files()


def test_a_busy_holder_renews_and_a_killed_one_gives_way_at_once(address, monkeypatch):
    monkeypatch.setattr(leases, "EXPIRY_SECONDS", 3600)
    place, waited_for = locate(address), []
    command = [sys.executable, "-c", HOLDER, address]
    with ThreadPoolExecutor(1) as pool, running(command, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline() == b"held\n"
        claim = place.files()
        waiter = pool.submit(take, place, waited_for.append)
        wait_until(lambda: waited_for and any(place.files()[name] != claim[name] for name in claim))
        assert not waiter.done()
        holder.kill()  # and not reaped: a zombie is dead too
        assert waiter.result(timeout=60)
    assert [each.owner.pid for each in waited_for] == [holder.pid]


@pytest.mark.parametrize("clock_error", [7200, -7200])
def test_another_hosts_claim_lasts_until_it_expires(address, monkeypatch, clock_error):
    monkeypatch.setattr(leases, "EXPIRY_SECONDS", 1.3)
    skewed = {"time": lambda: time.time() + clock_error, "sleep": time.sleep}
    monkeypatch.setattr(leases, "time", type("Clock", (), skewed))
    place, waited_for = locate(address), []
    place.touch("ada+gpu-7-0a1b2c.42.0000000a")
    take(place, waited_for.append)
    assert list(map(str, waited_for)) == ["ada on gpu-7 (process 42)"]
    assert not place.files()


def test_a_waiter_takes_the_first_result_that_answers_it(cache, caplog):
    caplog.set_level("INFO", "eigen_storage")
    claims = cache.shelves / key_of(GRAPH.fingerprint, "gcn") / "leases"
    first, second = "ada+far-000000.1.0000000a", "bob+far-000000.2.0000000b"
    claims.touch(first)
    with ThreadPoolExecutor(1) as pool:
        waiter = pool.submit(ask, cache, 4)
        wait_until(lambda: "Waiting for ada on far" in caplog.text)
        cache.add(GRAPH, ask(None, 8).spectrum, {})
        claims.touch(second)
        claims.remove([first])
        assert waiter.result(timeout=30).status == "hit"
    assert claims.files().keys() == {second}
