"""LOBPCG with PyAMG beside our solver, on a mesh that is too large to factorise."""

import time
from functools import reduce

import click
import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import lobpcg

from eigen_service.pipeline.solving import solve
from eigen_service.request import Request
from eigen_storage.records.graph import Graph


@click.command(help=__doc__)
@click.option(
    "--side", default=60, show_default=True, help="Nodes along each edge of a synthetic cubic grid."
)
@click.option("--k", default=32, show_default=True)
def main(side: int, k: int) -> None:
    import pyamg

    line = sp.diags_array([1.0, 1.0], offsets=[1, -1], shape=(side, side))
    graph = Graph(sp.csr_array(reduce(sp.kronsum, [line] * 3)))
    graph.adjacency.eliminate_zeros()
    started = time.perf_counter()
    top = solve(graph, Request(k)).spectrum.top
    click.echo(f"ours, both ends, certified: {time.perf_counter() - started:.1f} s")

    laplacian = sp.csr_matrix((1 + 1e-8) * sp.eye_array(graph.nodes) - graph.operator("gcn"))
    start = np.random.default_rng(0).standard_normal((graph.nodes, k + 8))
    started = time.perf_counter()
    multigrid = pyamg.smoothed_aggregation_solver(laplacian, np.sqrt(graph.degrees("gcn"))[:, None])
    values, _ = lobpcg(
        laplacian, start, M=multigrid.aspreconditioner(), tol=top.bound, largest=False, maxiter=60
    )
    error = np.abs(1 - np.sort(values)[:k] - top.values).max()
    click.echo(
        f"LOBPCG with PyAMG, top only: {time.perf_counter() - started:.1f} s, values within {error:.0e}"
    )


if __name__ == "__main__":
    main()
