"""Taking turns without locks.

A contender writes an empty claim under a name of its own and then lists the claims. If it sees no other live
one, it holds the lease: of two contenders, the later to list sees the other's claim. Otherwise it withdraws
and waits. That needs no atomic operation, and a dead holder's claim is just ignored.
"""

import random
import re
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from eigen_storage.system.files.owners import Owner, user_name
from eigen_storage.system.places.base import Place

RENEW_SECONDS = 10.0
EXPIRY_SECONDS = 60.0
LONGEST_PAUSE_SECONDS = 2.0


@dataclass(frozen=True)
class Claim:
    user: str
    owner: Owner

    @classmethod
    def parse(cls, name: str) -> Self | None:
        user, _, rest = name.partition("+")
        owner = Owner.parse(rest)
        return cls(user, owner) if owner else None

    @property
    def name(self) -> str:
        return f"{self.user}+{self.owner}"

    def __str__(self) -> str:
        return f"{self.user} on {self.owner.hostname} (process {self.owner.pid})"

    def has_expired(self, idle_seconds: float) -> bool:
        return self.owner.is_gone(idle_seconds, EXPIRY_SECONDS)


@contextmanager
def lease(
    place: Place, on_wait: Callable[[Claim], None], needless: Callable[[], bool] = lambda: False
) -> Iterator[None]:
    """Wait for a turn among those whose claims are in `place`. `on_wait` hears of each holder once.

    `needless` is asked whenever the lease changes hands. Once it is true, the block runs without a turn.
    """
    mine = Claim(re.sub(r"[^\w.-]", "-", user_name(), flags=re.ASCII), Owner.new())
    try:
        held = _acquire(place, mine, on_wait, needless)
        with _heartbeat(place, mine) if held else nullcontext():
            yield
    finally:
        with suppress(OSError):  # it will expire
            place.remove([mine.name])


def _acquire(
    place: Place, mine: Claim, on_wait: Callable[[Claim], None], needless: Callable[[], bool]
) -> bool:
    announced: set[Claim] = set()
    while True:
        place.touch(mine.name)
        claims = _claims(place)
        # Ages are measured on the clock that stamped the claims, since hosts' clocks disagree.
        offset = claims.pop(mine, time.time()) - time.time()
        if not (rivals := _live(claims, offset)):
            with suppress(OSError):
                place.remove(claim.name for claim in claims)
            return True
        place.remove([mine.name])
        pause = 0.05
        while rivals:
            time.sleep(pause * random.uniform(0.5, 1.5))  # or contenders would collide again
            pause = min(1.3 * pause, LONGEST_PAUSE_SECONDS)
            earlier, rivals = rivals, _live(_claims(place), offset)
            if rivals != earlier and needless():
                return False
            # A claim that was seen only once may be another contender's.
            if len(rivals) == 1 and rivals <= earlier - announced:
                announced |= rivals
                on_wait(*rivals)


def _claims(place: Place) -> dict[Claim, float]:
    return {claim: info.modified for name, info in place.files().items() if (claim := Claim.parse(name))}


def _live(claims: dict[Claim, float], offset: float) -> set[Claim]:
    now = time.time() + offset
    return {claim for claim, renewed in claims.items() if not claim.has_expired(now - renewed)}


@contextmanager
def _heartbeat(place: Place, mine: Claim) -> Iterator[None]:
    """A process renews the claim: a thread would starve while LAPACK or SLEPc holds the interpreter lock."""
    module = "eigen_storage.system.places.heartbeat"
    command = [sys.executable, "-m", module, place.address, mine.name, str(RENEW_SECONDS)]
    with subprocess.Popen(
        command,
        cwd=Path(__file__).parents[3],  # `-m` looks there first, and so not among the user's files
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    ) as process:
        try:
            yield
        finally:
            process.kill()
