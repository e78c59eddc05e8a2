"""Where fits run, and how much memory they may take there."""

import re
from dataclasses import dataclass

import torch

from eigen_storage.errors import InputError, ResourceError
from eigen_storage.system.machine import free_memory
from eigen_trainer.ops import kernels


@dataclass(frozen=True)
class Placement:
    device: torch.device
    dtype: torch.dtype = torch.float32
    budget: int | None = None
    """Bytes of the device's memory that U may take; a larger U is streamed. None is half of what is free."""
    graphs: bool = True
    """Whether small steps may be replayed as CUDA graphs."""

    @classmethod
    def named(cls, name: str = "auto", graphs: bool = True) -> Placement:
        """From --device: auto, cpu, cuda or cuda:N."""
        if not (match := re.fullmatch(r"auto|cpu|cuda(?::(\d+))?", name)):
            raise InputError(f"There is no device {name!r}. Choose from: auto, cpu, cuda, cuda:N.")
        if name == "cpu" or (name == "auto" and not torch.cuda.is_available()):
            return cls(torch.device("cpu"))
        index, cards = int(match[1] or 0), torch.cuda.device_count()
        if index >= cards:
            found = f"found {cards} CUDA devices" if torch.version.cuda else "was built without CUDA"
            raise ResourceError(f"Cannot use `device={name!r}`: this torch {found}. Use `device='cpu'`.")
        return cls(torch.device("cuda", index), graphs=graphs)

    @property
    def cuda(self) -> bool:
        return self.device.type == "cuda"

    @property
    def compiled(self) -> bool:
        """Whether our CPU kernels do the work. Otherwise it takes a card's path, on whatever device."""
        return kernels.serves(torch.empty(0, dtype=self.dtype, device=self.device))

    def free_bytes(self) -> int:
        if not self.cuda:
            return free_memory()
        cached = torch.cuda.memory_reserved(self.device) - torch.cuda.memory_allocated(self.device)
        return torch.cuda.mem_get_info(self.device)[0] + cached

    def require(self, need: int, what: str, remedy: str) -> int:
        """Refuse a job of `need` bytes that would not fit. Returns the free bytes."""
        if need > (free := self.free_bytes()):
            raise ResourceError(
                f"{what} needs about {need / 1e9:,.1f} GB on {self.device}, "
                f"and {free / 1e9:,.1f} GB is free. {remedy}, or use a device with more memory."
            )
        return free
