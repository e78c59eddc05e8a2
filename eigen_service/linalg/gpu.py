"""The kernels in PyTorch, for CUDA cards. They run on any torch device, the CPU included.

Here a stack is a view of a row-major (n, columns) matrix, so any run of its panels is a matrix that cuBLAS
and cuSPARSE take as it lies.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from numpy.typing import DTypeLike
from torch import Tensor

from eigen_service.linalg.kernels import ALL
from eigen_service.linalg.layout import WIDTH, Stacked, collect, panels_for
from eigen_service.runtime.cores import claim_pages
from eigen_storage.errors import ResourceError
from eigen_storage.system.torch_settings import csr_tensor, torch_defaults

RUN = 512
"""Rows that are summed in the stack's precision, before their sum is added in float64."""
SCRATCH = 2**25
"""The most entries of a temporary matrix."""
RESERVE = 32 * SCRATCH
"""The bytes that are left for those, and for the libraries' own."""


@dataclass(frozen=True, eq=False)
class OnCard(Stacked):
    """Vectors that stay on the device. The host gets its copy when it first reads them."""

    source: Tensor  # type: ignore[assignment]
    saved: Stacked | None = None
    """Their checkpoint."""
    on_card = True

    def open(self, dtype: DTypeLike | None = None) -> np.ndarray:
        return self._copy.open(dtype)

    @cached_property
    def _copy(self) -> Stacked:
        return collect((panel.cpu().numpy() for panel in self.source), *self.shape, self.dtype)

    @property
    def shape(self) -> tuple[int, int]:
        return self.source.shape[1], self.columns

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(f"f{self.source.itemsize}")

    @property
    def file(self) -> str | None:
        return self.saved.file if self.saved else None

    def on_host(self) -> np.ndarray:
        matrix = np.empty(self.shape, self.dtype)
        claim_pages(matrix)
        for rows in _tiles(*self.shape):
            torch.from_numpy(matrix[rows]).copy_(_matrix(self.source)[rows, : self.columns])
        return matrix


class TorchKernels:
    strip = 8

    def __init__(self, device: str) -> None:
        if device == "cuda" and not torch.cuda.is_available():
            raise ResourceError("`device='cuda'`: PyTorch sees no CUDA card. Use `device='cpu'`.")
        self.device = torch.device(device)
        self._lasting: dict[int, tuple[object, Any]] = {}

    @contextmanager
    def running(self) -> Iterator[None]:
        try:
            with torch_defaults():
                yield
        except torch.OutOfMemoryError as error:
            raise ResourceError(
                "The card is out of memory. Lower `memory`, or use `device='cpu'`."
            ) from error
        except RuntimeError as error:  # cuBLAS, cuSPARSE and cuSOLVER have no class of their own
            if not (cause := re.match(r"(CUDA|cusolver).*", str(error))):
                raise
            raise ResourceError(f"The card failed ({cause[0]}). Use `device='cpu'`.") from error

    def memory(self) -> float:
        if self.device.type != "cuda":
            return float("inf")
        cached = torch.cuda.memory_reserved(self.device) - torch.cuda.memory_allocated(self.device)
        return max(0.9 * (torch.cuda.mem_get_info(self.device)[0] + cached) - RESERVE, 0)

    def empty(self, panels: int, rows: int, dtype: DTypeLike) -> Tensor:
        return torch.empty((rows, panels, WIDTH), dtype=_type(dtype), device=self.device).transpose(0, 1)

    def random(self, stack: Tensor, rng: np.random.Generator, gaussian: bool) -> None:
        stack.normal_(generator=torch.Generator(self.device).manual_seed(int(rng.integers(2**63))))

    def upload(self, array: np.ndarray, lasting: bool = False) -> Tensor:
        if lasting:
            return self._once(array, self.upload)
        # The driver stages the bytes before it returns, so the array may change while the device lags.
        return torch.from_numpy(np.require(array, requirements=("C", "W"))).to(self.device, non_blocking=True)

    def download(self, *arrays: Tensor) -> list[np.ndarray]:
        # Copies are made in turn, so to wait for the last is to wait for all.
        copies = [
            array.contiguous().to("cpu", non_blocking=count < len(arrays), copy=True)
            for count, array in enumerate(arrays, 1)
        ]
        return [copy.numpy() for copy in copies]

    def load(self, vectors: Stacked, dtype: DTypeLike | None = None, panels: slice = ALL) -> Tensor:
        dtype = dtype or vectors.dtype
        if isinstance(vectors, OnCard):
            return vectors.source[panels].transpose(0, 1).to(_type(dtype)).transpose(0, 1)
        # Room may be short. If these vectors took a piece of a freed basis, the next could not use the rest.
        torch.cuda.empty_cache()
        stack = vectors.open()[panels]
        return self.collect(map(self.upload, stack), stack.shape[1], len(stack) * WIDTH, dtype).source

    def collect(self, panels: Iterable[Tensor], rows: int, columns: int, dtype: DTypeLike) -> OnCard:
        stack = self.empty(panels_for(columns), rows, dtype)
        for place, panel in zip(stack, panels, strict=True):
            place.copy_(panel)
        return OnCard(stack, columns)

    def sparse(self, matrix: sp.csr_array, dtype: DTypeLike) -> Tensor:
        starts, columns, values = self._once(matrix, self._sorted_parts)
        return csr_tensor((starts, columns, values.to(_type(dtype))), matrix.shape)

    def _sorted_parts(self, matrix: sp.csr_array) -> tuple[Tensor, Tensor, Tensor]:
        """torch asks for the columns of each row in order, which the host would take longer to give."""
        starts, columns, values = map(self.upload, (matrix.indptr, matrix.indices, matrix.data))
        rows = torch.repeat_interleave(starts.diff().long(), output_size=len(columns))
        order = rows.mul_(matrix.shape[1]).add_(columns).argsort()
        return starts, columns[order], values[order]

    def _once[Host, Copy](self, original: Host, copy: Callable[[Host], Copy]) -> Copy:
        if id(original) not in self._lasting:
            self._lasting[id(original)] = original, copy(original)
        return self._lasting[id(original)][1]

    def packed(self, stack: Tensor) -> Tensor:
        return stack.transpose(0, 1).contiguous().transpose(0, 1)

    def recur(self, matrix: Tensor, x: Tensor, y: Tensor, out: Tensor, a: float, b: float, c: float) -> None:
        x, y, out = _matrix(x), _matrix(y), _matrix(out)
        if c:
            torch.add(y, x, alpha=float(b / c), out=out)
        else:
            torch.mul(x, float(b), out=out)
        torch.addmm(out, matrix, x, alpha=float(a), beta=float(c or 1), out=out)

    def moments(self, matrix: Tensor, stack: Tensor, values: np.ndarray) -> np.ndarray:
        shifts, sums = self.upload(-values), []
        for columns in _tiles(len(values), stack.shape[1]):
            x = _matrix(stack)[:, columns].double().contiguous()
            r = torch.addmm(x * shifts[columns], matrix, x)
            sums.append(torch.stack([(u * v).sum(0) for u, v in ((x, x), (x, r), (r, r))]))
        return np.hstack(self.download(*sums))

    def overlap(self, stack: Tensor, others: Tensor) -> Tensor:
        # As a batch, the short sums also fill a card, which one product with so small a result would not.
        v, w = _matrix(stack), _matrix(others)
        runs = len(v) // RUN
        total = (v[runs * RUN :].T @ w[runs * RUN :]).double()
        v, w = (x[: runs * RUN].unflatten(0, (runs, RUN)) for x in (v, w))
        for some in _tiles(runs, total.numel()):
            total += torch.bmm(v[some].mT, w[some]).sum(0, dtype=torch.float64)
        return total

    def combine(self, stack: Tensor, mix: Tensor | np.ndarray, out: Tensor, add: bool = False) -> None:
        v, out = _matrix(stack), _matrix(out)
        weights = (self.upload(mix) if isinstance(mix, np.ndarray) else mix).to(stack.dtype)
        if missing := out.shape[1] - weights.shape[1]:
            weights = torch.nn.functional.pad(weights, (0, missing))
        if add:
            out.addmm_(v, weights)
        else:
            for rows in _tiles(*out.shape):
                out[rows] = v[rows] @ weights

    def take(self, stack: Tensor, rows: Tensor, out: Tensor) -> None:
        _matrix(out).copy_(_matrix(stack).index_select(0, rows))

    def eigh(self, upper: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        try:
            values, vectors = self.download(*torch.linalg.eigh(self.upload(upper), "U"))
        except torch.linalg.LinAlgError as error:
            raise np.linalg.LinAlgError("the projected eigenproblem did not converge") from error
        return values, vectors

    def gram_error(self, ends: Iterable[Stacked], among: slice | np.ndarray) -> float:
        """The largest entry of |UᵀU - I| for some columns of these vectors side by side, in float64."""
        parts = [_matrix(self.load(vectors))[:, : vectors.columns] for vectors in ends]
        columns = np.arange(sum(part.shape[1] for part in parts))
        chosen = self.upload(columns[among])
        gram = self.upload(-np.eye(len(chosen)))
        for rows in _tiles(len(parts[0]), len(columns)):
            tile = torch.hstack([part[rows] for part in parts]).index_select(1, chosen).double()
            gram.addmm_(tile.T, tile)
        return float(self.download(gram.abs().max())[0])


def _matrix(stack: Tensor) -> Tensor:
    return stack.transpose(0, 1).view(stack.shape[1], len(stack) * WIDTH)


def _tiles(length: int, entries: int) -> Iterator[slice]:
    """Cut an axis, each step of which holds so many entries, into pieces that fit in scratch."""
    step = max(SCRATCH // max(entries, 1) // WIDTH * WIDTH, WIDTH)
    return (slice(first, first + step) for first in range(0, length, step))


def _type(dtype: DTypeLike) -> torch.dtype:
    return getattr(torch, np.dtype(dtype).name)
