"""Time our solver and its peers, one at a time, and print the table. Finished runs are not repeated."""

import json
import os
import sys
import tempfile
from pathlib import Path
from typing import Any

import click
import numpy as np
import scipy.sparse as sp

from benchmarks.solvers import graphs
from benchmarks.solvers.contenders import OURS, PEERS
from benchmarks.solvers.table import COMMAND, Results, tables, target
from benchmarks.solvers.watch import watch
from eigen_service.solvers.slepc_ranks import ONE_HOST

LARGEST_DENSE = 20_000
CONTENDERS = (*OURS, COMMAND, *PEERS)


@click.command(help=__doc__)
@click.option("--data", type=click.Path(exists=True, path_type=Path), required=True, help="The real graphs.")
@click.option("--results", "file", type=Path, default="solver-benchmark.jsonl", show_default=True)
@click.option(
    "--graph", "names", type=click.Choice(graphs.GRAPHS), multiple=True, default=list(graphs.GRAPHS)
)
@click.option("--k", "ks", type=int, multiple=True, default=(32, 256, 1024))
@click.option("--only", type=click.Choice(CONTENDERS), multiple=True, default=("ours", COMMAND, *PEERS))
@click.option("--patience", default=1.1, show_default=True, help="Stop a peer at this many times the target.")
@click.option("--conda", type=Path, default=".conda", show_default=True, help="The environment with SLEPc.")
def main(
    data: Path, file: Path, names: list[str], ks: list[int], only: list[str], patience: float, conda: Path
) -> None:
    lines = [json.loads(line) for line in file.read_text().splitlines()] if file.exists() else []
    results: Results = {(line["graph"], line["k"], line["contender"]): line for line in lines}
    for name in names:
        graph = graphs.load(name, data)
        with tempfile.TemporaryDirectory() as temporary:
            folder = Path(temporary)
            sp.save_npz(folder / "adjacency.npz", graph.adjacency, compressed=False)
            for k, contender in ((k, each) for k in ks for each in ("ours", *only)):
                if (name, k, contender) in results or (contender == "LAPACK" and graph.nodes > LARGEST_DENSE):
                    continue
                if contender == COMMAND:
                    line = _whole_command(graphs.source_options(name, data), k, folder)
                else:
                    ours = results.get((name, k, "ours"))
                    line = _solve(contender, k, ours, patience * target(name, graph.nodes, k), folder, conda)
                line |= {"graph": name, "nodes": graph.nodes, "k": k, "contender": contender}
                results[name, k, contender] = line
                with file.open("a") as out:
                    print(json.dumps(line), file=out)
                click.echo(
                    f"{name}, k={k}, {contender}: {line['seconds']:.2f} s, {line['outcome']}", err=True
                )
    click.echo(tables(results))


def _whole_command(source: list[str], k: int, folder: Path) -> dict[str, Any]:
    program = str(Path(sys.executable).with_name("eigen-service"))
    run = watch(
        [program, "compute", *source, "--k", str(k), "--out", str(folder / f"{k}.zarr"), "--no-cache"]
    )
    return {"seconds": run.seconds, "peak": run.peak, "outcome": "failed" if run.failed else "complete"}


def _solve(
    contender: str, k: int, ours: dict[str, Any] | None, ratio: float, folder: Path, conda: Path
) -> dict[str, Any]:
    (folder / "task.json").write_text(json.dumps({"k": k, "bounds": ours and ours["bounds"]}))
    (folder / "started").unlink(missing_ok=True)
    python = str(conda / "bin/python") if "SLEPc" in contender else sys.executable
    command = [python, "-m", "benchmarks.solvers.contenders", contender, str(folder)]
    if contender == "SLEPc":
        settings = ONE_HOST | {"OMP_NUM_THREADS": "1", "PATH": f"{conda.absolute()}/bin:{os.environ['PATH']}"}
        command = [
            "env",
            *(f"{name}={value}" for name, value in settings.items()),
            "mpiexec",
            "-n",
            "2",
            *command,
        ]
    cap = float("inf") if ours is None or contender in OURS else max(ratio * ours["seconds"], 2)
    run = watch(command, cap, folder / "started")
    if run.capped or run.failed:
        return {"seconds": run.seconds, "peak": run.peak, "outcome": "capped" if run.capped else "failed"}
    answer = json.loads((folder / "answer.json").read_text())
    if ours is None:
        return {**answer, "peak": run.peak, "outcome": "complete"}
    outcome = "complete" if all(_agree(answer, ours, side) for side in ours["bounds"]) else "incomplete"
    return {"seconds": answer["seconds"], "peak": run.peak, "outcome": outcome}


def _agree(answer: dict[str, Any], ours: dict[str, Any], side: str) -> bool:
    """Whether a peer has the certified values, as far as both residual bounds can tell."""
    values = sorted(answer[side], reverse=side == "top")[: len(ours[side])]
    return len(values) == len(ours[side]) and np.allclose(values, ours[side], 0, 2 * ours["bounds"][side])


main()
