"""How many fits the device has room for, from an estimate of the numbers that each holds at its peak."""

import math
from collections.abc import Sequence

from eigen_trainer.data.problem import Problem
from eigen_trainer.fitting.fit import FitSpec
from eigen_trainer.models import model_type
from eigen_trainer.models.base import Footprint
from eigen_trainer.ops.kernels import thread_count

COPIES = 5
"""Of each weight: itself, its gradient, Adam's two moments and the best so far."""
SMALL_STACK = 2**26
"""Activations. Past so many, a CPU loses more to memory than it saves on Python."""


def fits_in_memory(problem: Problem, specs: Sequence[FitSpec]) -> int:
    """How many of these fits of one model may train at a time. Refuses them if even one may not."""
    model, placement = model_type(specs[0].model), problem.placement
    sizes = [footprint(problem, spec) for spec in specs]
    weights = COPIES * max(size.weights for size in sizes) * placement.dtype.itemsize
    step = max(size.activations for size in sizes) * placement.dtype.itemsize
    if model.spectral and problem.k:
        _ = problem.basis  # checks the store's files, and takes its share of a card
    remedy = "Lower the setting hidden" if specs[0].settings.hidden else "Make the model smaller"
    room = placement.require(weights + step, "One fit", remedy) // 2
    if model.ends_in_filter or (model.stacks and not placement.compiled):
        return max(1, room // (weights + step))
    # These take their steps in turn, a stack at a time, and keep only their logits meanwhile.
    kept = 4 * problem.graph.nodes * problem.classes * placement.dtype.itemsize
    return max(1, (room - step * stack_height(problem, specs)) // (weights + kept))


def stack_height(problem: Problem, specs: Sequence[FitSpec]) -> int:
    """How many of these fits to stack. With no filter to share, a CPU gains only while they are small."""
    model = model_type(specs[0].model)
    if not model.stacks:
        return 1
    if model.ends_in_filter or not problem.placement.compiled:
        return len(specs)
    most = SMALL_STACK // max(footprint(problem, spec).activations for spec in specs)
    if most < 4:  # Python's share of so large a step is small, and the cache holds one fit better than two
        return 1
    even = math.ceil(len(specs) / math.ceil(len(specs) / most))
    whole = even + -even % thread_count()  # a thread is quickest with fits of its own
    return min(len(specs), whole if whole <= most else most - most % thread_count() or most)


def footprint(problem: Problem, spec: FitSpec) -> Footprint:
    model, nodes = model_type(spec.model), problem.graph.nodes
    hidden, classes = spec.settings.hidden, problem.classes
    inputs, entries = (problem.x.shape[1], problem.entries) if model.reads_features else (0, 0)
    copies = 1 if spec.settings.normalize == "none" else 2
    more = model.footprint(problem, spec.settings)
    activations = more.activations + copies * entries + nodes * (3 * hidden + 16 * classes)
    if not problem.placement.compiled:  # masks, a polynomial's terms, and its copy of the sparse matrices
        activations = 2 * activations + 48 * nodes * classes + 2 * entries + 4 * problem.graph.edges
    return Footprint(more.weights + (hidden or classes) * (inputs + classes), activations)
