"""A random stream for each fit, so that its result does not depend on its neighbours."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

_GLOBAL_GENERATOR = threading.RLock()


class RandomStream:
    """Stands in for torch's global generator while it is active, so any layer may be random as usual."""

    def __init__(self, device: torch.device, *entropy: int) -> None:
        seed = int(np.random.SeedSequence(entropy).generate_state(1, np.uint64)[0])
        self.generator = torch.Generator(device).manual_seed(seed)

    @contextmanager
    def active(self) -> Iterator[None]:
        with _GLOBAL_GENERATOR, self._on_card() if self.generator.device.type == "cuda" else self._on_cpu():
            yield

    @contextmanager
    def _on_cpu(self) -> Iterator[None]:
        outer = torch.get_rng_state()
        torch.set_rng_state(self.generator.get_state())
        try:
            yield
        finally:
            self.generator.set_state(torch.get_rng_state())
            torch.set_rng_state(outer)

    @contextmanager
    def _on_card(self) -> Iterator[None]:
        # These calls swap a pointer to the state instead of copying it, which a CUDA graph can record.
        shared = torch.cuda.default_generators[self.generator.device.index]
        outer = shared.graphsafe_get_state()
        shared.graphsafe_set_state(self.generator)
        try:
            yield
        finally:
            shared.graphsafe_set_state(outer)
