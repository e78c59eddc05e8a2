"""Settings of the whole process. Only our commands and their workers make them, and never the Python API.

Libraries read the variables when they are loaded. Those that the user has set stay.
"""

import atexit
import ctypes
import gc
import os
import platform
import sys

from eigen_storage.system.machine import cpu_count, cpu_quotas

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3


def set_up_for_solving() -> None:
    # OpenMP's idle threads otherwise spin for milliseconds, which is ruinous on cores that others use too.
    os.environ.setdefault("GOMP_SPINCOUNT", "3000")


def set_up_for_training() -> None:
    # The last collections take half a second over torch's objects. Triton would report those left as leaks.
    atexit.register(lambda: None if "triton" in sys.modules else gc.freeze())
    # The kernels then run on torch's threads, and not on a rival pool.
    os.environ.setdefault("NUMBA_THREADING_LAYER_PRIORITY", "omp tbb workqueue")
    if any(cpu_quotas()):  # torch would start a thread for each core of the machine
        os.environ.setdefault("OMP_NUM_THREADS", str(cpu_count()))
    # Left to itself, glibc keeps at most 64 MB of what one step frees for the next.
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_TRIM_THRESHOLD, 512 << 20)
        mallopt(M_MMAP_THRESHOLD, 32 << 20)  # the most that it takes
