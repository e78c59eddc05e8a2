"""The targets, and the results as Markdown."""

from typing import Any

from benchmarks.solvers.contenders import PEERS
from benchmarks.solvers.graphs import GRAPHS

Results = dict[tuple[str, int, str], dict[str, Any]]
COMMAND = "whole command"
LARGE = 30_000
MARKS = {"complete": "{}", "incomplete": "{} †", "capped": "> {}", "failed": "failed"}


def target(name: str, nodes: int, k: int) -> float:
    """How many times faster than the fastest peer we mean to be. On small graphs, complete peers."""
    if GRAPHS[name].kind == "road":
        return 1.5
    if nodes < LARGE:
        return 1 / 1.2
    return 2 if k < 256 else 5 if k < 1024 else 10


def tables(results: Results) -> str:
    cases = [(name, k) for name in GRAPHS for k in sorted({k for graph, k, _ in results if graph == name})]
    columns = [
        each for each in ("ours", COMMAND, "ours on SLEPc", *PEERS) if each in {key[2] for key in results}
    ]

    def cells(name: str, k: int, show: Any) -> list[str]:
        label = f"{name}{' (held out)' * GRAPHS[name].held_out}"
        return [
            label,
            str(k),
            *(show(results[key]) if (key := (name, k, c)) in results else "" for c in columns),
        ]

    times = [[*cells(*case, _seconds), *_verdict(results, *case)] for case in cases]
    peaks = [cells(*case, lambda line: f"{line['peak'] / 1e9:.2f}") for case in cases]
    head = ["Graph", "k", *columns]
    return (
        f"Seconds:\n\n{_markdown([*head, 'Ratio', 'Target'], times)}\n\nPeak GB:\n\n{_markdown(head, peaks)}"
    )


def _seconds(line: dict[str, Any]) -> str:
    seconds = line["seconds"]
    return MARKS[line["outcome"]].format(f"{seconds:,.{2 if seconds < 1 else 1 if seconds < 100 else 0}f}")


def _verdict(results: Results, name: str, k: int) -> list[str]:
    ours = results[name, k, "ours"]
    counted = {"complete", "capped"} | ({"incomplete"} if ours["nodes"] >= LARGE else set())
    peers = [line for peer in PEERS if (line := results.get((name, k, peer))) and line["outcome"] in counted]
    goal = f"{target(name, ours['nodes'], k):.2g}"
    if not peers:
        return ["", goal]
    best = min(peers, key=lambda line: line["seconds"])
    return [f"{'> ' * (best['outcome'] == 'capped')}{best['seconds'] / ours['seconds']:.1f}", goal]


def _markdown(head: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (head, ["---", *["--:"] * (len(head) - 1)], *rows))
