"""Time our solver and its peers, one at a time, and print the table. Finished runs are not repeated."""

import json
import tempfile
from pathlib import Path

import click
import scipy.sparse as sp

from benchmarks.provenance import provenance
from benchmarks.solvers import graphs
from benchmarks.solvers.case import Case, Line
from benchmarks.solvers.contenders import OURS, PEERS
from benchmarks.solvers.table import tables
from benchmarks.solvers.targets import COMMAND, Results, seconds_to_beat

LARGEST_DENSE = 20_000
SHORTEST_CAP = 2
CONTENDERS = (*OURS, COMMAND, *PEERS)


@click.command(help=__doc__)
@click.option("--data", type=click.Path(exists=True, path_type=Path), required=True, help="The real graphs.")
@click.option("--results", "file", type=Path, default="solver-benchmark.jsonl", show_default=True)
@click.option(
    "--graph", "names", type=click.Choice(graphs.GRAPHS), multiple=True, default=list(graphs.GRAPHS)
)
@click.option("--k", "ks", type=int, multiple=True, default=(32, 256, 1024))
@click.option("--only", type=click.Choice(CONTENDERS), multiple=True, default=(COMMAND, *PEERS))
@click.option("--patience", default=1.1, show_default=True, help="Stop a peer at this many times the target.")
@click.option("--conda", type=Path, default=".conda", show_default=True, help="The environment with SLEPc.")
def main(
    data: Path, file: Path, names: list[str], ks: list[int], only: list[str], patience: float, conda: Path
) -> None:
    lines = [json.loads(line) for line in file.read_text().splitlines()] if file.exists() else []
    results: Results = {(line["graph"], line["k"], line["contender"]): line for line in lines}
    for name in names:
        graph = graphs.load(name, data)
        contenders = [
            each for each in CONTENDERS if each in ("ours", *only) and _suits(each, name, graph.nodes)
        ]
        with tempfile.TemporaryDirectory() as folder:
            sp.save_npz(Path(folder, "adjacency.npz"), graph.adjacency, compressed=False)
            for k in ks:
                case = Case(Path(folder), graphs.source_options(name, data), k, conda)
                for contender in contenders:
                    if line := _run_if_due(case, results, name, contender, patience):
                        line |= {"graph": name, "nodes": graph.nodes, "k": k, "contender": contender}
                        line["provenance"] = provenance()
                        results[name, k, contender] = line
                        _record(line, file)
    click.echo(tables(results))


def _suits(contender: str, name: str, nodes: int) -> bool:
    if contender == "shift-invert both":  # elsewhere the bottom is not crowded
        return graphs.GRAPHS[name].kind == "road"
    return contender != "LAPACK" or nodes <= LARGEST_DENSE


def _run_if_due(case: Case, results: Results, name: str, contender: str, patience: float) -> Line | None:
    """A contender is due if it has no result, or was stopped sooner than it would be now."""
    cap = float("inf")
    if contender in PEERS:
        cap = max(patience * seconds_to_beat(results, name, case.k, contender), SHORTEST_CAP)
    known = results.get((name, case.k, contender))
    if known and not (known["outcome"] == "capped" and known["seconds"] < cap):
        return None
    if contender == "ours":
        return case.ours()
    if contender == COMMAND:
        return case.whole_command()
    return case.against(results[name, case.k, "ours"], contender, cap)


def _record(line: Line, file: Path) -> None:
    """A failure stops the benchmark, since a table without that contender could flatter us."""
    if line["outcome"] == "failed":
        raise click.ClickException("{contender} failed on {graph} at k={k}.".format_map(line))
    with file.open("a") as out:
        print(json.dumps(line), file=out)
    click.echo("{graph}, k={k}, {contender}: {seconds:.2f} s, {outcome}".format_map(line), err=True)


main()
