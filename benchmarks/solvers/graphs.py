"""The benchmark's graphs."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.spatial import Delaunay

from eigen_storage.datasets import load_dataset
from eigen_storage.readers import read_graph
from eigen_storage.records.graph import Graph, undirected


@dataclass(frozen=True)
class NamedGraph:
    kind: str
    file: str | None = None
    """Below the data folder. Without one, the name is a data set's."""
    held_out: bool = False
    """Never looked at while the solver was tuned."""


GRAPHS = {
    "cora": NamedGraph("citation"),
    "pubmed": NamedGraph("citation"),
    "ogbn-arxiv": NamedGraph("citation", "graphs/ogbn-arxiv/adj_full.npz"),
    "github": NamedGraph("social", "graphs/github-musae/git_edges.csv"),
    "web-NotreDame": NamedGraph("web", "graphs/web-NotreDame/web-NotreDame.txt.gz"),
    "road-NY": NamedGraph("road", "graphs/road-NY/NY.gr.xz"),
    "soc-Epinions1": NamedGraph("social", "graphs/soc-Epinions1/soc-Epinions1.txt.gz", held_out=True),
    "ego-Twitter": NamedGraph("social", "graphs/ego-Twitter/ego-twitter-undirected.jlg.gz", held_out=True),
}


def load(name: str, data: Path) -> Graph:
    file = GRAPHS[name].file
    return read_graph(data / file) if file else load_dataset(name, data / "pyg")


def source_options(name: str, data: Path) -> list[str]:
    file = GRAPHS[name].file
    return ["--edges", str(data / file)] if file else ["--dataset", name, "--data-root", str(data / "pyg")]


def communities(nodes: int, edges: int, spread: float = 1.0) -> Graph:
    """A synthetic co-purchase graph: skewed degrees, and 200 communities of unequal size and openness.

    Their mean degrees are log-normal with this spread. With none, no node has few neighbours, and the bottom
    end is the crowded edge of a random matrix's bulk. Nodes are numbered at random.
    """
    rng = np.random.default_rng(0)
    sizes = rng.dirichlet(np.full(200, 2.0))
    volumes = sizes * rng.lognormal(0, spread, 200)
    firsts, shares = np.cumsum(sizes) - sizes, volumes / volumes.sum()
    # Every node starts one edge, so that next to none is left alone.
    homes = np.repeat(np.arange(200), rng.multinomial(edges - nodes, shares))
    starts = np.append(np.arange(nodes) / nodes, firsts[homes] + sizes[homes] * rng.random(len(homes)))
    ends = np.searchsorted(firsts, starts, side="right") - 1
    leaves = rng.random(edges, np.float32) < rng.uniform(0.01, 0.3, 200)[ends]
    ends[leaves] = rng.choice(200, np.count_nonzero(leaves), p=shares)
    ends = firsts[ends] + sizes[ends] * rng.random(edges, np.float32) ** 2
    names = rng.permutation(nodes).astype(np.int32)
    pairs = (names[np.minimum(nodes * place + 0.5, nodes - 1).astype(np.int32)] for place in (starts, ends))
    return Graph(undirected(nodes, *pairs), name="synthetic")


def mesh(nodes: int) -> Graph:
    """A synthetic planar mesh: the Delaunay triangles of random points."""
    corners = Delaunay(np.random.default_rng(0).random((nodes, 2))).simplices
    return Graph(undirected(nodes, corners.ravel(), np.roll(corners, 1, axis=1).ravel()), name="synthetic")
