"""Dropout that is the same in a stack as alone, and on a card as on the CPU.

Entry (i, j) is kept if key · rᵢ · cⱼ, in 32 bits, reaches a threshold. r and c are fixed random odd numbers,
and each fit's key is multiplied by a constant for every mask. So an entry sees a multiplicative congruential
generator of its own, of which only the high bits count, and a mask costs one product for each entry.
"""

from functools import cache, lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from eigen_trainer.ops import kernels
from eigen_trainer.ops.kernels import masking
from eigen_trainer.ops.kernels.masking import Noise
from eigen_trainer.ops.stacking import Stackable

MULTIPLIER = 0x2C9277B5
"""The generator's period is 2³⁰."""


class Dropout(Stackable):
    key: Tensor
    threshold: Tensor
    scale: Tensor

    def __init__(self, rate: float) -> None:
        """`seed` it before use."""
        super().__init__()
        self.rate = rate
        self.constant("key", torch.full((), 1, dtype=torch.int32))
        self.constant("threshold", torch.full((), int(rate * 2**32) - 2**31, dtype=torch.int32))
        self.constant("scale", torch.full((), 1 / (1 - rate)))

    def seed(self) -> None:
        """Take a key from torch's generator."""
        self.key.random_().bitwise_or_(1)

    @property
    def active(self) -> bool:
        return self.training and any(each.rate for each in self.members)

    def forward(self, x: Tensor, relu: bool = False) -> Tensor:
        """(..., rows, columns), after a ReLU if asked. The fits of a stack may share one x."""
        if self.active and kernels.serves(x):
            shape = (*self.key.shape, *x.shape[-2:])
            return _Dropout.apply(x, self.compiled(*shape[-2:]), relu).view(shape)
        x = x.relu() if relu else x
        if not self.active:
            return x
        rows, columns = marks(x.shape[-2], x.shape[-1], x.device)
        self.key.mul_(MULTIPLIER)
        key, threshold, scale = (each[..., None, None] for each in (self.key, self.threshold, self.scale))
        return x * ((rows[:, None] * (columns * key) >= threshold) * scale)

    def compiled(self, rows: int, columns: int, times: int = 1) -> Noise:
        """The next masks as the kernels take them, for matrices of that size: all fits', so many times."""
        shape = times, len(self.members)
        masks = Noise.open(times * len(self.members), *_host_marks(rows, columns))
        if self.active:
            key, threshold, scale = kernels.arrays(self.key, self.threshold, self.scale)
            masks.thresholds.reshape(shape)[:], masks.scales.reshape(shape)[:] = threshold, scale
            for each in masks.keys.reshape(shape):
                each[:] = np.multiply(key, MULTIPLIER, out=key)
        return masks


def dropouts(model: nn.Module) -> dict[str, Dropout]:
    return {name: each for name, each in model.named_modules() if isinstance(each, Dropout)}


def marks(rows: int, columns: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """r and c."""
    return _odd(0, rows.bit_length(), device)[:rows], _odd(1, columns.bit_length(), device)[:columns]


@lru_cache
def _host_marks(rows: int, columns: int) -> list[np.ndarray]:
    return [each.numpy() for each in marks(rows, columns, torch.device("cpu"))]


@cache
def _odd(seed: int, bits: int, device: torch.device) -> Tensor:
    """NumPy promises that RandomState's numbers never change. A longer list starts as a shorter one does."""
    with torch.inference_mode(False):
        numbers = np.random.RandomState(seed).randint(2**32, size=1 << bits, dtype=np.uint32)
        return torch.as_tensor((numbers | 1).view(np.int32), device=device)


class _Dropout(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, masks: Noise, relu: bool) -> Tensor:
        out = masking.drop(x, masks, x if relu else None)
        ctx.masks = masks
        ctx.save_for_backward(out if relu else None)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        return masking.drop(grad, ctx.masks, *ctx.saved_tensors), None, None
