"""The panel kernels in PyTorch, for CUDA cards. They run on any torch device, the CPU included."""

import numpy as np
import scipy.sparse as sp
import torch
from numpy.typing import DTypeLike

from eigen_service.linalg.layout import WIDTH
from eigen_storage.errors import ResourceError
from eigen_storage.system.torch_settings import csr_tensor

TILE_ROWS = 2**15


class TorchKernels:
    def __init__(self, device: str) -> None:
        if device == "cuda" and not torch.cuda.is_available():
            raise ResourceError("`device='cuda'`: PyTorch sees no CUDA card. Use `device='cpu'`.")
        self.device = torch.device(device)

    def memory(self) -> float:
        if self.device.type != "cuda":
            return float("inf")
        return 0.8 * torch.cuda.get_device_properties(self.device).total_memory

    def empty(self, shape: tuple[int, ...], dtype: DTypeLike) -> torch.Tensor:
        try:
            return torch.empty(shape, dtype=getattr(torch, np.dtype(dtype).name), device=self.device)
        except torch.OutOfMemoryError as error:
            raise ResourceError(
                "The card is out of memory. Lower `memory`, or use `device='cpu'`."
            ) from error

    def upload(self, array: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(array).to(self.device)

    def download(self, array: torch.Tensor) -> np.ndarray:
        return array.cpu().numpy()

    def sparse(self, matrix: sp.csr_array, dtype: DTypeLike) -> torch.Tensor:
        ordered = matrix.sorted_indices().astype(dtype)
        return csr_tensor(map(self.upload, (ordered.indptr, ordered.indices, ordered.data)), matrix.shape)

    def recur(
        self,
        matrix: torch.Tensor,
        x: torch.Tensor,
        y: torch.Tensor,
        out: torch.Tensor,
        a: float,
        b: float,
        c: float,
    ) -> None:
        torch.add(torch.addmm(y, matrix, x, beta=float(c), alpha=float(a)), x, alpha=float(b), out=out)

    def overlap(self, stack: torch.Tensor, others: torch.Tensor) -> np.ndarray:
        # Short sums in the working precision, added up in float64.
        total = torch.zeros((len(stack), WIDTH, len(others) * WIDTH), dtype=torch.float64, device=self.device)
        for v, w in zip(stack.split(TILE_ROWS, dim=1), others.split(TILE_ROWS, dim=1), strict=True):
            total += v.mT @ w.transpose(0, 1).flatten(1)
        return self.download(total.flatten(0, 1))

    def combine(self, stack: torch.Tensor, mix: np.ndarray, out: torch.Tensor, add: bool = False) -> None:
        padded = np.pad(mix, ((0, 0), (0, len(out) * WIDTH - mix.shape[1])))
        weights = self.upload(padded).to(stack.dtype)
        for v, target in zip(stack.split(TILE_ROWS, dim=1), out.split(TILE_ROWS, dim=1), strict=True):
            product = (v.transpose(0, 1).flatten(1) @ weights).unflatten(1, (len(out), WIDTH)).transpose(0, 1)
            target.copy_(target + product if add else product)
