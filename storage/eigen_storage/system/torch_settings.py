"""Using torch so that a caller's settings do not change our work, and our work does not change them."""

import threading
import warnings
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from functools import cache

import torch

_lock, _undo, _blocks = threading.Lock(), ExitStack(), 0


@contextmanager
def torch_defaults() -> Iterator[None]:
    """New tensors are float32 on the CPU, gradients are on, and products keep their precision."""
    # A device context slows every call down, so it is entered only to override another.
    on_cpu = nullcontext() if torch.get_default_device().type == "cpu" else torch.device("cpu")
    with (
        _in_all_threads(),
        on_cpu,
        torch.inference_mode(False),
        torch.enable_grad(),
        torch.autocast("cpu", enabled=False),
        torch.autocast("cuda", enabled=False),
    ):
        yield


@contextmanager
def _in_all_threads() -> Iterator[None]:
    """The type and the precision belong to the process, so the last thread to leave puts them back."""
    global _blocks
    with _lock:
        if not _blocks:
            _set_float32()
        _blocks += 1
    try:
        yield
    finally:
        with _lock:
            _blocks -= 1
            if not _blocks:
                _undo.close()


def _set_float32() -> None:
    """torch keeps the precision twice, for each back end and overall, and will not tell the second while
    a back end asks for less than it does."""
    _undo.callback(torch.set_default_dtype, torch.get_default_dtype())
    torch.set_default_dtype(torch.float32)
    for matmul in (torch.backends.cuda.matmul, torch.backends.mkldnn.matmul):  # type: ignore[attr-defined]
        found, matmul.fp32_precision = matmul.fp32_precision, "none"
        inherited, matmul.fp32_precision = matmul.fp32_precision, "ieee"
        _undo.callback(setattr, matmul, "fp32_precision", "none" if found == inherited else found)
    _undo.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
    torch.set_float32_matmul_precision("highest")


def csr_tensor(parts: Iterable[torch.Tensor], shape: tuple[int, int]) -> torch.Tensor:
    """A sparse matrix from its indptr, indices and values, which are not checked."""
    _spend_warnings()
    indptr, indices, values = parts
    return torch.sparse_csr_tensor(indptr, indices, values, shape, check_invariants=False)


@cache
def _spend_warnings() -> None:
    """torch says once in a process that its CSR support is in beta, and 2.11 that it checks nothing."""
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        torch.sparse_csr_tensor([0, 1], [0], [1.0], (1, 1), check_invariants=False)
