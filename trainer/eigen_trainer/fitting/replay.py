"""CUDA graphs. On a small graph a step is hundreds of tiny kernels, and most of its time is launches."""

import logging

import torch
from torch import Tensor

from eigen_trainer.data.problem import Problem
from eigen_trainer.fitting.batch import Batch
from eigen_trainer.models.base import Model
from eigen_trainer.ops.filters.resident import OnDevice

log = logging.getLogger(__name__)

WARM_UP_STEPS = 2


def worth_replaying(problem: Problem, model: Model) -> bool:
    """Streaming involves the host in every pass, and so cannot be recorded."""
    placement = problem.placement
    if not (placement.cuda and placement.graphs and model.replayable):
        return False
    return not (model.spectral and problem.k) or (
        isinstance(problem.basis, OnDevice) and not problem.basis.streamed
    )


class Replay:
    """Calls `batch.step`: plainly at first, which fills the caches, and then as a recording."""

    def __init__(self, batch: Batch) -> None:
        self._batch = batch
        self._generators = [fit.stream.generator for fit in batch.fits if not fit.model.stacks]
        self._stream = torch.cuda.Stream()
        self._graph: torch.cuda.CUDAGraph | None = None
        self._calls = 0

    def __call__(self) -> Tensor:
        self._calls += 1
        if self._calls <= WARM_UP_STEPS:
            return self._warm_up()
        if self._calls == WARM_UP_STEPS + 1:
            self._record()
        if self._graph is None:
            return self._batch.step()
        self._graph.replay()
        return self._result.clone()

    def _record(self) -> None:
        """Recording runs nothing, so a failure leaves the fits as they were."""
        graph = torch.cuda.CUDAGraph()
        if torch.__version__ < "2.14.dev0":  # later ones register each generator as it is drawn from
            for generator in self._generators:
                graph.register_generator_state(generator)
        try:
            with torch.cuda.stream(self._stream), torch.cuda.graph(graph, stream=self._stream):
                self._result = self._batch.step()
        except RuntimeError as error:
            reason = str(error.__context__ or error).splitlines()[0]
            log.warning(f"Training goes on without a CUDA graph, which could not be recorded: {reason}")
        else:
            self._graph = graph

    def _warm_up(self) -> Tensor:
        """A real step, on the stream that will record, so that libraries set up their workspaces there."""
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            result = self._batch.step()
        torch.cuda.current_stream().wait_stream(self._stream)
        return result
