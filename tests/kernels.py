"""Compiles the kernels that most tests need, or each of their processes would do so at the same time."""

import eigen_trainer
from eigen_service import eigenpairs
from tests.service import gallery as g
from tests.trainer.oracles import communities, dense_spectrum

if __name__ == "__main__":
    for graph, tol in [(g.random_graph(700, 0), 1e-5), (g.random_graph(700, 0), 1e-9), (g.path(8000), 1e-5)]:
        eigenpairs(graph, 8, tol=tol, solver="block", cache=False)
    graph = communities()
    for model in ("ppgnn-plus", "clenshaw"):
        eigen_trainer.fit(graph, dense_spectrum(graph, 24), model=model, epochs=2, device="cpu")
