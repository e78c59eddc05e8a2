"""What a caller may have set in torch."""

from contextlib import contextmanager
from functools import partial

import torch

MATMULS = (torch.backends.cuda.matmul, torch.backends.mkldnn.matmul)


@contextmanager
def _setting(change, value, usual):
    change(value)
    try:
        yield
    finally:
        change(usual)
        for matmul in MATMULS:
            matmul.fp32_precision = "none"


SETTINGS = {
    "float64": partial(_setting, torch.set_default_dtype, torch.float64, torch.float32),
    "bfloat16": partial(_setting, torch.set_default_dtype, torch.bfloat16, torch.float32),
    "default device": partial(_setting, torch.set_default_device, "meta", None),
    "device block": partial(torch.device, "meta"),
    "no_grad": torch.no_grad,
    "inference_mode": torch.inference_mode,
    "autocast": partial(torch.autocast, "cpu"),
    "medium precision": partial(_setting, torch.set_float32_matmul_precision, "medium", "highest"),
    "allow_tf32": partial(_setting, partial(setattr, MATMULS[0], "allow_tf32"), True, False),
    "tf32 everywhere": partial(torch.backends.flags, fp32_precision="tf32"),
}


def overall_precision():
    try:
        return torch.get_float32_matmul_precision()
    except RuntimeError:  # torch has no one answer once its back ends have been set apart
        return None


def in_force():
    return (
        torch.get_default_dtype(),
        torch.get_default_device(),
        torch.is_grad_enabled(),
        torch.is_inference_mode_enabled(),
        torch.is_autocast_enabled("cpu"),
        overall_precision(),
        *(matmul.fp32_precision for matmul in MATMULS),
    )


DEFAULTS = (torch.float32, torch.device("cpu"), True, False, False, "highest", "ieee", "ieee")
