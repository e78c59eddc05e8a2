"""Writes a store and gets SIGKILL on the way. Arguments: PATH NODES MOMENT exchange|renames."""

import os
import signal
import sys
from pathlib import Path

from eigen_storage.system.files import publishing
from tests.storage.examples import random_graph, save

path, nodes, moment, swap = sys.argv[1:]

MOMENTS = {
    "chunk": lambda event, target: event == "open" and "bottom/vectors/c/0/0" in target,
    "publish": lambda event, target: event == "os.rename" and Path(target).name.startswith(".eig.zarr"),
    "between-renames": lambda event, target: event == "os.rename" and not Path(path).exists(),
    "clean-up": lambda event, target: event == "os.rmdir",
}


def die_at_the_moment(event, arguments):
    if event in ("open", "os.rename", "os.rmdir") and MOMENTS[moment](event, str(arguments[0])):
        os.kill(os.getpid(), signal.SIGKILL)


if swap == "renames":
    publishing._exchange = lambda *_: False
sys.addaudithook(die_at_the_moment)
save(path, random_graph(int(nodes)), overwrite=True)
