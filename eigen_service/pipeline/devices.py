"""Which kernels do a job's work: the processor's, or a card's."""

import ctypes
import sys
from collections.abc import Callable
from logging import getLogger
from typing import TYPE_CHECKING

from eigen_service.linalg.cpu import CPU
from eigen_service.linalg.kernels import Kernels
from eigen_storage.errors import ResourceError
from eigen_storage.system.machine import torch_kernels

if TYPE_CHECKING:
    from eigen_service.linalg.gpu import TorchKernels

log = getLogger(__name__)

START_SECONDS = 6.0
"""Importing torch, starting CUDA and loading its libraries."""
WARM_SECONDS = 0.5
"""A card takes about as long as the processor for a search this short, which is bound by launches."""


class Devices:
    """`cuda` takes the card at once. `auto` takes it for the first search that would repay its start."""

    def __init__(self, name: str) -> None:
        self.name, self.chooses = name, name == "auto" and not torch_kernels()
        self.card: TorchKernels | None = None
        """Once it is taken. It holds the graph for the rest of the job."""

    def __reduce__(self) -> tuple[type[Devices], tuple[str]]:
        """A worker has a card of its own, and a scheduler needs none."""
        return Devices, (self.name,)

    def first(self) -> Kernels:
        """Where a search is planned. Under `auto` the plan tells whether a card is of any use."""
        if not (self.name == "cuda" or torch_kernels()):
            return CPU
        return self._take("cuda" if self.name == "cuda" or (self.name == "auto" and has_card()) else "cpu")

    def for_work(self, seconds: float) -> Kernels:
        """Where `auto` runs a search that would take the processor so long."""
        started = (torch := sys.modules.get("torch")) and torch.cuda.is_initialized()
        if seconds < (WARM_SECONDS if started else START_SECONDS) or not has_card():
            return CPU
        return self._take("cuda")

    def attempt[Result](self, work: Callable[[], Result]) -> Result:
        """Nobody asked for the card that `auto` took, so if it is full or fails, the processor goes on."""
        try:
            return work()
        except ResourceError as error:
            if not (self.chooses and self.card):
                raise
            log.info("%s Going on without the card.", str(error).split(". ")[0] + ".")
        self.card, self.chooses = None, False
        return work()

    def _take(self, device: str) -> TorchKernels:
        from eigen_service.linalg.gpu import TorchKernels

        self.card = self.card or TorchKernels(device)
        return self.card


def has_card() -> bool:
    """The driver is asked first, since torch takes seconds to import."""
    try:
        if ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1").cuInit(0):
            return False
    except OSError:
        return False
    import torch

    return torch.cuda.is_available()
