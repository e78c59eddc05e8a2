"""Renews a lease's claim until standard input closes, as it does when the holder dies.

Arguments: ADDRESS NAME SECONDS.
"""

import select
import sys
from contextlib import suppress

from eigen_storage.system.places import locate


def renew(address: str, name: str, seconds: float) -> None:
    place = None
    while not select.select([sys.stdin], [], [], seconds)[0]:
        place = place or locate(address)  # most leases end before a client is worth starting
        with suppress(OSError):
            place.touch(name)


if __name__ == "__main__":
    renew(sys.argv[1], sys.argv[2], float(sys.argv[3]))
