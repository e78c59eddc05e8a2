"""The results as Markdown."""

from collections.abc import Callable

from benchmarks.provenance import caption
from benchmarks.solvers.case import Line
from benchmarks.solvers.contenders import PEERS
from benchmarks.solvers.graphs import GRAPHS
from benchmarks.solvers.targets import COMMAND, LARGE, OVER_SLEPC, Results, target

MARKS = {"complete": "{}", "incomplete": "{} †", "capped": "> {}"}


def tables(results: Results) -> str:
    cases = [(name, k) for name in GRAPHS for k in sorted({k for graph, k, _ in results if graph == name})]
    columns = [
        each for each in ("ours", COMMAND, "ours on SLEPc", *PEERS) if each in {key[2] for key in results}
    ]

    def cells(name: str, k: int, show: Callable[[Line], str]) -> list[str]:
        label = f"{name}{' (held out)' * GRAPHS[name].held_out}"
        return [
            label,
            str(k),
            *(show(results[key]) if (key := (name, k, c)) in results else "" for c in columns),
        ]

    times = [[*cells(*case, _seconds), *_verdict(results, *case)] for case in cases]
    peaks = [cells(*case, lambda line: f"{line['peak'] / 1e9:.2f}") for case in cases]
    head = ["Graph", "k", *columns]
    over_slepc = [
        [name, str(k), ours, _ratio(results[name, k, "SLEPc"], results[name, k, ours]), f"{goal:g}"]
        for (name, k, ours), goal in OVER_SLEPC.items()
        if {(name, k, ours), (name, k, "SLEPc")} <= results.keys()
    ]
    parts = {
        "Seconds": _markdown([*head, "Ratio", "Target"], times),
        "Against stock SLEPc": _markdown(["Graph", "k", "Timed", "Ratio", "Target"], over_slepc),
        "Peak GB": _markdown(head, peaks),
    }
    captions = dict.fromkeys(caption(line.get("provenance")) for line in results.values())
    return "\n\n".join([*(f"{title}:\n\n{table}" for title, table in parts.items()), *captions])


def _seconds(line: Line) -> str:
    seconds = line["seconds"]
    return MARKS[line["outcome"]].format(f"{seconds:,.{2 if seconds < 1 else 1 if seconds < 100 else 0}f}")


def _verdict(results: Results, name: str, k: int) -> list[str]:
    ours = results[name, k, "ours"]
    counted = {"complete", "capped"} | ({"incomplete"} if ours["nodes"] >= LARGE else set())
    peers = [line for peer in PEERS if (line := results.get((name, k, peer))) and line["outcome"] in counted]
    goal = f"{target(name, ours['nodes'], k):.2g}"
    return [_ratio(min(peers, key=lambda line: line["seconds"]), ours) if peers else "", goal]


def _ratio(peer: Line, ours: Line) -> str:
    """Rounded down, so that a lower bound stays one."""
    ratio = peer["seconds"] / ours["seconds"]
    steps = 10 if ratio >= 1 else 100
    return MARKS[peer["outcome"]].format(int(steps * ratio) / steps) if ours["outcome"] == "complete" else ""


def _markdown(head: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (head, ["---", *["--:"] * (len(head) - 1)], *rows))
