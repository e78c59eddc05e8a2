"""The benchmark's graphs."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from storage.datasets import load_dataset
from storage.graph import Graph, undirected
from storage.readers import read_graph


@dataclass(frozen=True)
class Entry:
    kind: str
    file: str | None = None
    """Below the data folder. Without one, the name is a data set's."""
    held_out: bool = False
    """Never looked at while the solver was tuned."""


GRAPHS = {
    "cora": Entry("citation"),
    "pubmed": Entry("citation"),
    "ogbn-arxiv": Entry("citation", "graphs/ogbn-arxiv/adj_full.npz"),
    "github": Entry("social", "graphs/github-musae/git_edges.csv"),
    "web-NotreDame": Entry("web", "graphs/web-NotreDame/web-NotreDame.txt.gz"),
    "road-NY": Entry("road", "graphs/road-NY/NY.gr.xz"),
    "soc-Epinions1": Entry("social", "graphs/soc-Epinions1/soc-Epinions1.txt.gz", held_out=True),
    "ego-Twitter": Entry("social", "graphs/ego-Twitter/ego-twitter-undirected.jlg.gz", held_out=True),
}


def load(name: str, data: Path) -> Graph:
    file = GRAPHS[name].file
    return read_graph(data / file) if file else load_dataset(name, data / "pyg")


def source_options(name: str, data: Path) -> list[str]:
    file = GRAPHS[name].file
    return ["--edges", str(data / file)] if file else ["--dataset", name, "--data-root", str(data / "pyg")]


def communities(nodes: int, edges: int, seed: int = 0) -> Graph:
    """A synthetic co-purchase graph: skewed degrees, and 200 communities of unequal size and openness.

    Nodes are numbered at random, so the numbering gives nothing away.
    """
    rng = np.random.default_rng(seed)
    bounds = np.append(0, np.cumsum(rng.dirichlet(np.full(200, 2.0))))
    source = rng.random(edges)
    community = np.searchsorted(bounds[1:-1], source)
    leaves = rng.random(edges, np.float32) < rng.uniform(0.01, 0.3, 200)[community]
    community[leaves] = rng.integers(200, size=np.count_nonzero(leaves))
    target = bounds[community] + np.diff(bounds)[community] * rng.random(edges, np.float32) ** 2
    names = rng.permutation(nodes).astype(np.int32)
    ends = (names[np.minimum(nodes * place, nodes - 1).astype(np.int32)] for place in (source, target))
    return Graph(undirected(nodes, *ends), name="synthetic")
