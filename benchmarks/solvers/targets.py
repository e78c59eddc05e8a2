"""How many times faster than each peer we mean to be."""

from benchmarks.solvers.case import Line
from benchmarks.solvers.graphs import GRAPHS

Results = dict[tuple[str, int, str], Line]
"""By graph, k and contender."""
COMMAND = "whole command"
LARGE = 30_000
OVER_SLEPC = {
    ("ogbn-arxiv", 1024, COMMAND): 30,
    ("pubmed", 1024, "ours"): 12,
    ("pubmed", 1024, "ours on SLEPc"): 1.5,
}


def target(name: str, nodes: int, k: int) -> float:
    """Our solve against the fastest peer. On small graphs, only complete peers count."""
    if GRAPHS[name].kind == "road":
        return 1.5
    if nodes < LARGE:
        return 1 / 1.2
    return 2 if k < 256 else 5 if k < 1024 else 10


def seconds_to_beat(results: Results, name: str, k: int, peer: str) -> float:
    """A peer that takes longer than this leaves all our targets met."""
    ours = results[name, k, "ours"]
    ratios = {(name, k, "ours"): target(name, ours["nodes"], k)} | (OVER_SLEPC if peer == "SLEPc" else {})
    return max(
        ratio * results[key]["seconds"]
        for key, ratio in ratios.items()
        if key[:2] == (name, k) and key in results
    )
