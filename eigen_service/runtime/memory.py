"""What a job needs and may use. Needs come from a model, not a reading, so that runs repeat exactly."""

import numpy as np

from eigen_storage.errors import ResourceError
from eigen_storage.records.graph import Graph
from eigen_storage.system.machine import total_memory

PROGRAM = 550 * 10**6
"""The interpreter, the libraries and their buffers, and the projected eigenproblem."""
PER_EDGE = 2 * 52
"""Both directions, in the adjacency matrix, the operator, its reduction and the kernels' copies."""
PER_NODE = 200


def budget(asked: int | None) -> int:
    """The bytes that this process may hold: those asked for, or else most of what it can have."""
    return min(asked, total_memory()) if asked else int(0.75 * total_memory())


def resident(graph: Graph) -> int:
    """The bytes that stay in use throughout a job, apart from vectors."""
    features = graph.features
    held = 0
    if features is not None:
        held = features.nbytes if isinstance(features, np.ndarray) else 8 * features.nnz
    return PROGRAM + PER_EDGE * graph.edges + PER_NODE * graph.nodes + held


def require(needed: float, available: float, what: str, remedy: str) -> None:
    if needed > available:
        raise ResourceError(
            f"{what} needs about {needed / 1e9:,.2f} GB of memory and may use {available / 1e9:,.2f} GB. "
            f"{remedy}"
        )
